"""Builds kernels with CuPy's nvcc back end, and checks each result against NumPy.

There are four kernels by default. --cutlass builds a CUTLASS product in their place, and --link a kernel
with relocatable code, for which CuPy runs a device link.
"""

import importlib.metadata
import sys

import cupy as cp
import numpy as np
from elf import section_of
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome

N = 256
AFFINE = """
extern "C" __global__ void affine(float *p) { p[threadIdx.x] = 3 * p[threadIdx.x] + 1; }"""
SQUARE = """
#include <cuda_fp16.h>
extern "C" __global__ void square(float *p) {
    __half x = __float2half(p[threadIdx.x]);
    p[threadIdx.x] = __half2float(__hmul(x, x));
}"""
WARP_SUMS = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
extern "C" __global__ void warp_sums(float *p) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    p[threadIdx.x] = cg::reduce(warp, p[threadIdx.x], cg::plus<float>());
}"""
SORT = """
#include <cub/block/block_radix_sort.cuh>
extern "C" __global__ void sort_block(float *p) {
    using Sort = cub::BlockRadixSort<float, 256, 1>;
    __shared__ Sort::TempStorage storage;
    float items[1] = {p[threadIdx.x]};
    Sort(storage).Sort(items);
    p[threadIdx.x] = items[0];
}"""
LINKED = """
__device__ __noinline__ float twice(float x) { return 2 * x; }
extern "C" __global__ void linked(float *p) { p[threadIdx.x] = twice(p[threadIdx.x]); }"""
# One block multiplies a matrix of 128 by 128 by itself. The product follows the matrix in memory.
GEMM = """
#include <cutlass/gemm/device/gemm.h>
using Rows = cutlass::layout::RowMajor;
using Kernel = cutlass::gemm::device::Gemm<float, Rows, float, Rows, float, Rows>::GemmKernel;
static_assert(Kernel::kThreadCount == 256);
extern "C" __global__ void gemm(float *p) {
    __shared__ Kernel::SharedStorage storage;
    cutlass::TensorRef<float, Rows> matrix(p, Rows(128)), product(p + 128 * 128, Rows(128));
    Kernel::Params params({128, 128, 128}, {1, 1, 1}, matrix, matrix, product, product, {1.0f, 0.0f});
    Kernel()(params, storage);
}"""


def check(name, source, data, expected, options=()):
    """Runs the kernel on the data, in one block. Without a GPU, it only compiles the kernel."""
    options = ("--std=c++17", *options)
    if HAS_GPU:
        array = cp.asarray(data)
        cp.RawKernel(source, name, options, backend="nvcc")((1,), (N,), (array,))
        np.testing.assert_array_equal(array.get(), expected, err_msg=name)
        outcome.add_digest(name, array.get())
    else:
        is_linked = "-dc" in options
        cubin = cp.cuda.compiler.compile_using_nvcc(
            source, options, str(ARCH_WITHOUT_GPU), separate_compilation=is_linked
        )
        # Internal symbols are named after the temporary folder, so only the machine code is compared.
        outcome.add_digest(name, section_of(cubin, f".text.{name}"))


if HAS_GPU:
    cp.cuda.runtime.deviceSynchronize()  # Makes the context before the clock starts.
# Small integers keep every result exact.
random = np.random.default_rng(0)
x = random.integers(1, 40, N).astype(np.float32)
outcome = Outcome()
if "--cutlass" in sys.argv:
    headers = importlib.metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    matrix = random.integers(-4, 5, (128, 128)).astype(np.float32)
    before, after = np.stack([matrix, np.zeros_like(matrix)]), np.stack([matrix, matrix @ matrix])
    check("gemm", GEMM, before, after, (f"-I{headers}", "--expt-relaxed-constexpr"))
elif "--link" in sys.argv:
    check("linked", LINKED, x, 2 * x, ("-dc",))
else:
    check("affine", AFFINE, x, 3 * x + 1)
    check("square", SQUARE, x, x * x)
    check("warp_sums", WARP_SUMS, x, x.reshape(-1, 32).sum(axis=1).repeat(32))
    check("sort_block", SORT, x, np.sort(x))
outcome.print()
