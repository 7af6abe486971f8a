"""Compiles CUB kernels with cuda-bindings' NVRTC in a process whose allocator is jemalloc."""

import ctypes

import numpy as np
from cuda.bindings import driver, nvrtc
from cuda.pathfinder import find_nvidia_header_directory
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome

SOURCE = b"""
#include <cub/block/block_scan.cuh>
extern "C" __global__ void prefix_sum(int *p) {
    using Scan = cub::BlockScan<int, THREADS>;
    __shared__ Scan::TempStorage storage;
    Scan(storage).InclusiveSum(p[threadIdx.x], p[threadIdx.x]);
}"""


def checked(returned):
    error, *values = returned
    assert error == 0, error
    return values[0] if values else None


def assert_jemalloc_serves_malloc():
    process = ctypes.CDLL(None)
    process.malloc.restype = ctypes.c_void_p
    counter, size = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_void_p))
    assert process.mallctl(b"thread.allocatedp", ctypes.byref(counter), ctypes.byref(size), None, 0) == 0
    before = counter[0]
    process.free(ctypes.c_void_p(process.malloc(1 << 20)))
    assert counter[0] - before >= 1 << 20


def open_gpu():
    """Returns the GPU's architecture as a number, such as 90."""
    checked(driver.cuInit(0))
    device = checked(driver.cuDeviceGet(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
    attributes = driver.CUdevice_attribute
    major = driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return 10 * checked(major) + checked(minor)


def compile_cubin(threads):
    options = [f"-arch=sm_{arch}", f"-DTHREADS={threads}"]
    options += [f"-I{find_nvidia_header_directory(name)}" for name in ("cccl", "cudart")]
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE, b"prefix_sum.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options]))
    cubin = b" " * checked(nvrtc.nvrtcGetCUBINSize(program))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    checked(nvrtc.nvrtcDestroyProgram(program))
    return cubin


def run(cubin, threads):
    kernel = checked(driver.cuModuleGetFunction(checked(driver.cuModuleLoadData(cubin)), b"prefix_sum"))
    host = np.random.default_rng(0).integers(1000, size=threads, dtype=np.int32)
    sums = np.empty_like(host)
    memory = checked(driver.cuMemAlloc(host.nbytes))
    checked(driver.cuMemcpyHtoD(memory, host.ctypes.data, host.nbytes))
    arguments = (int(memory),), (ctypes.c_void_p,)
    checked(driver.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, 0, arguments, 0))
    checked(driver.cuMemcpyDtoH(sums.ctypes.data, memory, sums.nbytes))
    np.testing.assert_array_equal(sums, np.cumsum(host))


outcome = Outcome()
assert_jemalloc_serves_malloc()
arch = open_gpu() if HAS_GPU else ARCH_WITHOUT_GPU
for threads in (64, 128, 256, 512):
    cubin = compile_cubin(threads)
    outcome.add_cubin(f"{threads} threads", cubin, "prefix_sum")
    if HAS_GPU:
        run(cubin, threads)
outcome.print()
