"""Launches on a real GPU, with the real frameworks. A test is skipped without its framework."""

import ctypes
import functools
import os
import struct
from concurrent.futures import ThreadPoolExecutor

import executor_test
import kcache
from support import ONE, SAXPY, Skipped, example, needs, raises, run_python

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
globals().update({name: test for name, test in vars(executor_test).items() if name.startswith("test_")})

OTHERS = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
// Slow enough that work which is not ordered after it starts first.
__global__ void slowly_fill(float *out, float value) {
    for (long long started = clock64(); clock64() - started < 100000000;) {}
    out[threadIdx.x] = value;
}
__global__ void scale(__nv_bfloat16 factor, const __nv_bfloat16 *in, float *out) {
    out[threadIdx.x] = __bfloat162float(factor) * __bfloat162float(in[threadIdx.x]);
}
struct Pair { int count; float weight; };
__global__ void mix(double *out, bool b, char c, short s, unsigned u, long long l, float f, double d,
                    __half h, float2 v, Pair p, const int *null) {
    double all[] = {1. * b, 1. * c, 1. * s, 1. * u, 1. * l, f, d, __half2float(h), v.y, p.weight, 1. * !null};
    for (int i = 0; i < 11; i++) out[i] = all[i];
}
__constant__ float weights[4];
__global__ void weigh(float *out) { out[threadIdx.x] = weights[threadIdx.x]; }
"""
FOUR = {"grid": 1, "block": 4}


@functools.cache
def module():
    """Loaded at once, since a load waits for running kernels and would hide a missing order."""
    compiled = kcache.compile(SAXPY + OTHERS)
    for kernel in compiled.kernels:
        kernel.load()
    return compiled


def needs_torch():
    torch = needs("torch")
    if not torch.cuda.is_available():
        raise Skipped("this PyTorch has no CUDA")
    return torch


def check_fast_path(kernel, *args, **keywords):
    kernel._launch = None  # Calling it would raise.
    try:
        kernel(*args, **keywords)
    finally:
        del kernel._launch


def test_saxpy_on_cupy():
    cupy, saxpy = needs("cupy"), module()["saxpy"]
    x, y = cupy.arange(1000, dtype="float32"), cupy.ones(1000, "float32")
    saxpy(2, x, y, 1000, grid=4, block=256)
    check_fast_path(saxpy, 0.5, x[1:], y[1:], 999, grid=4, block=256)
    assert bool((y == 1 + 2.5 * x).all())
    saxpy(2, x[:0], cupy.empty(0, "float32"), 0, grid=0, block=256)
    raises(TypeError, "array of float64", saxpy, 2, x.astype("float64"), y, 1, **ONE)
    raises(ValueError, "contiguous", saxpy, 2, x[::2], y, 1, **ONE)


def test_saxpy_on_pytorch():
    torch, saxpy = needs_torch(), module()["saxpy"]
    x, y = torch.arange(1000.0, device="cuda"), torch.ones(1000, device="cuda")
    saxpy(2, x, y, 1000, grid=4, block=256)
    check_fast_path(saxpy, 0.5, x[1:], y[1:], 999, grid=4, block=256)
    weight = torch.nn.Parameter(x.clone())
    raises(ValueError, "requires grad", saxpy, 1, weight, y, 1, **ONE)
    with torch.no_grad():
        check_fast_path(saxpy, 1, weight, y, 1000, grid=4, block=256)
    assert bool((y == 1 + 3.5 * x).all())
    raises(TypeError, "on cpu", saxpy, 2, x.cpu(), y, 1, **ONE)
    raises(ValueError, "contiguous", saxpy, 2, x.view(10, 100).T, y, 1, **ONE)
    module()["scale"](1.5, x[:4].bfloat16(), y, **FOUR)
    assert y[:4].tolist() == [0, 1.5, 3, 4.5]


def test_jax_arrays_are_read_when_they_are_ready():
    jax, cupy = needs("jax"), needs("cupy")
    if jax.default_backend() != "gpu":
        raise Skipped("this JAX has no CUDA")
    ones, y = jax.numpy.ones((4096, 4096), "float32"), cupy.zeros(4, "float32")
    for _ in range(2):
        module()["saxpy"](1, ones @ ones, y, 4, **FOUR)
    assert y.tolist() == [8192] * 4
    module()["scale"](2, jax.numpy.arange(4, dtype="bfloat16"), y, **FOUR)
    assert y.tolist() == [0, 2, 4, 6]
    raises(ValueError, "read-only", module()["saxpy"], 1, y, ones, 4, **FOUR)


def test_numba_arrays_on_each_kind_of_stream():
    cuda, numpy = needs("numba.cuda"), needs("numpy")
    if not cuda.is_available():
        raise Skipped("this Numba has no CUDA")
    for stream in (0, cuda.default_stream(), cuda.per_thread_default_stream(), cuda.stream()):
        y = cuda.to_device(numpy.zeros(4, "float32"), stream=stream)
        for value in (1, 2):
            module()["slowly_fill"](y, value, **FOUR)
            host = y.copy_to_host(stream=stream)
            if stream != 0:
                stream.synchronize()
            assert host.tolist() == [value] * 4, stream


def test_managed_memory_needs_no_device():
    cupy = needs("cupy")
    y = cupy.ndarray(4, "float32", cupy.cuda.malloc_managed(16))
    for value, array in enumerate([y, Interface(y), DLPack(y)], 1):
        module()["slowly_fill"](array, value, **FOUR)
        assert y.tolist() == [value] * 4, type(array)


def test_every_kind_of_value_arrives():
    cupy = needs("cupy")
    out = cupy.zeros(11)
    values = [True, 65, -3, 2**32 - 1, -(2**40), 0.5, 0.1, 1.5]
    module()["mix"](out, *values, (1, 2), struct.pack("if", 7, 0.25), None, **ONE)
    assert out.tolist() == [*values, 2, 0.25, 1]
    cupy.asarray(module().variable("weights", "float32"))[:] = cupy.asarray([1, 2, 3, 4], "float32")
    weights = cupy.zeros(4, "float32")
    module()["weigh"](weights, **FOUR)
    assert weights.tolist() == [1, 2, 3, 4]


def test_a_launch_is_on_cupys_current_stream_or_the_given_one():
    cupy = needs("cupy")
    stream, y = cupy.cuda.Stream(non_blocking=True), cupy.zeros(4, "float32")
    assert (y + 1).tolist() == [1] * 4  # CuPy compiles its kernel here, and not during the race.
    for value in (1, 2):
        with stream:
            module()["slowly_fill"](y, value, **FOUR)
            assert (y + 1).tolist() == [value + 1] * 4
    with cupy.cuda.Stream.ptds:
        module()["slowly_fill"](y, 9, **FOUR)
        assert y.tolist() == [9] * 4
    for value, given in enumerate([stream, stream.ptr], 3):
        module()["slowly_fill"](y, value, stream=given, **FOUR)
        with stream:
            assert y.tolist() == [value] * 4


def test_a_launch_is_on_pytorchs_current_stream_and_can_be_captured():
    torch = needs_torch()
    stream, x, y = torch.cuda.Stream(), torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    for value in (1, 2):
        with torch.cuda.stream(stream):
            module()["slowly_fill"](y, value, **FOUR)
            assert y.tolist() == [value] * 4
    module()["slowly_fill"](y, 3, stream=stream, **FOUR)
    stream.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module()["saxpy"](10, x, y, 4, **FOUR)
    graph.replay()
    graph.replay()
    assert y.tolist() == [23] * 4


class Interface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class DLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_both_protocols_order_a_launch_after_the_arrays_maker():
    cupy = needs("cupy")
    theirs, ours = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    for wrap in (Interface, DLPack):
        x, y = cupy.zeros(4, "float32"), cupy.zeros(4, "float32")
        cupy.cuda.runtime.deviceSynchronize()
        with theirs:
            module()["slowly_fill"](x, 3, **FOUR)
            module()["saxpy"](2, wrap(x), y, 4, stream=ours, **FOUR)
        ours.synchronize()
        assert y.tolist() == [6] * 4, wrap
    host = Interface(x)
    host.__cuda_array_interface__["data"] = ctypes.addressof(ctypes.c_float.from_buffer(bytearray(16))), False
    raises(ValueError, "CUDA has no memory", module()["saxpy"], 2, host, y, 4, **FOUR)


def test_two_frameworks_in_one_launch():
    cupy, torch = needs("cupy"), needs_torch()
    x, y = torch.zeros(4, device="cuda"), cupy.zeros(4, "float32")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        module()["slowly_fill"](y, 3, **FOUR)
        module()["saxpy"](2, y, x, 4, **FOUR)
        assert x.tolist() == [6] * 4


def test_new_threads_need_no_context():
    cupy = needs("cupy")
    x, sums = cupy.ones(4, "float32"), cupy.zeros((8, 4), "float32")

    def work(row):
        for _ in range(200):
            module()["saxpy"](1, x, row, 4, **FOUR)

    # An interface's device is asked of the driver before the thread has a context.
    for rows in (list(sums), [Interface(row) for row in sums]):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, rows))
    assert sums.tolist() == [[400] * 4] * 8


def test_a_launch_may_come_before_pytorch_has_a_context():
    needs_torch()
    script = """
        import kcache, torch
        module = kcache.compile("__device__ int n; __global__ void count() { n += 7; }")
        module["count"](grid=1, block=1)
        print(torch.as_tensor(module.variable("n"), device="cuda").tolist())
        module.unload()
        print(torch.as_tensor(module.variable("n"), device="cuda").tolist())
    """
    assert run_python(script) == "[7, 0, 0, 0]\n[0, 0, 0, 0]"


def test_tensors_on_another_device():
    torch = needs_torch()
    if torch.cuda.device_count() < 2:
        raise Skipped("there is only one GPU")
    saxpy = kcache.compile(SAXPY, arch="sm_{}{}".format(*torch.cuda.get_device_capability(1)))["saxpy"]
    x, y = torch.ones(4, device="cuda:1"), torch.ones(4, device="cuda:1")
    for _ in range(2):
        saxpy(2, x, y, 4, **FOUR)
    assert y.tolist() == [5] * 4 and torch.cuda.current_device() == 0
    raises(ValueError, "is on device 1", saxpy, 2, x.to("cuda:0"), y, 4, **FOUR)


def test_the_cupy_example():
    needs("cupy")
    assert run_python(example("saxpy_cupy.py")) == "[10. 12. 14. 16.]"
