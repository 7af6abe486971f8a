"""Runs array code and custom kernels with PyCUDA, and checks each result against NumPy."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from outcome import Outcome
from pycuda import gpuarray
from pycuda.compiler import SourceModule
from pycuda.elementwise import ElementwiseKernel


def check(name, result, expected):
    np.testing.assert_array_equal(result.get(), expected, err_msg=name)
    outcome.add_digest(name, result.get().tobytes())


outcome = Outcome()
# Small integers keep every result exact.
host = np.random.default_rng(0).integers(1, 10, 4096).astype(np.float32)
x = gpuarray.to_gpu(host)
check("arithmetic", x * x + x, host * host + host)
check("sum", gpuarray.sum(x), host.sum())

clipped = gpuarray.empty_like(x)
ElementwiseKernel("float *x, float *y", "y[i] = fminf(x[i], 5)", "clip")(x, clipped)
check("clip", clipped, np.minimum(host, 5))

module = SourceModule("__global__ void cube(float *p) { float &x = p[blockIdx.x]; x = x * x * x; }")
module.get_function("cube")(x, grid=(host.size, 1), block=(1, 1, 1))
check("cube", x, host * host * host)
outcome.print()
