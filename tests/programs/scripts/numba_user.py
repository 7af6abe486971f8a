"""Runs numba-cuda kernels, two of which call CUDA C++ that NVRTC compiles and nvJitLink links."""

import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome

SOURCE = cuda.CUSource(
    """
    #include <cuda/std/bit>
    extern "C" __device__ int count_bits(int *result, unsigned x) {
        *result = cuda::std::popcount(x);
        return 0;
    }""",
    name="count_bits.cu",
)
count_bits = cuda.declare_device("count_bits", "int32(uint32)", link=SOURCE)


def weigh(values, results):
    i = cuda.grid(1)
    if i < values.size:
        results[i] = count_bits(values[i])


def histogram(values, counts):
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(counts, values[i] % counts.size, 1)


def run(name, kernel, expected):
    results = cuda.to_device(np.zeros(expected.size, np.int32))
    kernel.forall(host.size)(cuda.to_device(host), results)
    np.testing.assert_array_equal(results.copy_to_host(), expected)
    outcome.add_digest(name, results.copy_to_host())


def compile_and_link(function):
    """Does what a first launch with LTO does, through the calls that need no GPU."""
    signature, capability = "void(uint32[::1], int32[::1])", divmod(ARCH_WITHOUT_GPU, 10)
    (own, *others), _ = cuda.compile_all(function, signature, device=False, abi="numba", cc=capability)
    options = LinkerOptions(arch=f"sm_{ARCH_WITHOUT_GPU}", link_time_optimization=True)
    linked = Linker(ObjectCode.from_ltoir(own), *others, options=options).link("cubin")
    outcome.add_cubin(function.__name__, bytes(linked.code), "_ZN")


outcome = Outcome()
if HAS_GPU:
    host = np.random.default_rng(0).integers(2**32, size=1 << 18, dtype=np.uint32)
    run("histogram", cuda.jit(histogram), np.bincount(host % 64))
    run("weigh with LTO", cuda.jit(weigh, lto=True), np.bitwise_count(host))
    run("weigh without LTO", cuda.jit(weigh, lto=False), np.bitwise_count(host))
else:
    compile_and_link(histogram)
    compile_and_link(weigh)
outcome.print()
