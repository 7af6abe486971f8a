"""Multiplies matrices inside a numba-cuda kernel with nvmath's cuBLASDx.

With no GPU, numba-cuda cannot build the kernel, so only cuBLASDx's device function is compiled.
"""

import numpy as np
from numba import cuda
from nvmath.device import CodeType, ComputeCapability, Matmul, compile_blas_execute, current_device_sm
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome

N, THREADS = 32, 128
ELEMENTS = N * N

outcome = Outcome()
capability = current_device_sm() if HAS_GPU else ComputeCapability(*divmod(ARCH_WITHOUT_GPU, 10))
matmul = Matmul(
    size=(N, N, N),
    precision=np.float32,
    data_type="real",
    arrangement=("row_major", "row_major", "row_major"),
    execution="Block",
    block_size=THREADS,
    sm=capability,
)


@cuda.jit
def multiply(a, b, c):
    shared_a = cuda.shared.array(ELEMENTS, np.float32)
    shared_b = cuda.shared.array(ELEMENTS, np.float32)
    shared_c = cuda.shared.array(ELEMENTS, np.float32)
    for i in range(cuda.threadIdx.x, ELEMENTS, THREADS):
        shared_a[i], shared_b[i], shared_c[i] = a[i], b[i], c[i]
    cuda.syncthreads()
    matmul.execute(np.float32(2), shared_a, shared_b, np.float32(3), shared_c)
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, ELEMENTS, THREADS):
        c[i] = shared_c[i]


assert matmul.a_size == matmul.b_size == matmul.c_size == ELEMENTS
if HAS_GPU:
    a, b, c = np.random.default_rng(0).integers(-4, 5, size=(3, N, N)).astype(np.float32)
    arrays = [cuda.to_device(matrix.ravel()) for matrix in (a, b, c)]
    multiply[1, matmul.block_dim](*arrays)
    product = arrays[2].copy_to_host().reshape(N, N)
    np.testing.assert_array_equal(product, 2 * a @ b + 3 * c)
    outcome.add_digest("product", product)
else:
    code, symbol = compile_blas_execute(matmul, CodeType("lto", capability), "static_leading_dimensions")
    assert code.data and symbol
    outcome.add("symbol", symbol)
    outcome.add_digest("code", bytes(code.data))
outcome.print()
