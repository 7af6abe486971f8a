"""Launches in the caller's context, on the fake driver. Its device 0 is sm_80, and device 1 is sm_90."""

import ctypes
import functools
import gc
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import kcache
from doubles import (
    CupyArray,
    CupyStream,
    DLPack,
    Interface,
    OldDLPack,
    TorchStream,
    TorchTensor,
    cupy,
    current_context,
    current_stream,
    is_busy,
    new_stream,
    on_device,
    takes_fast_path,
    torch,
)
from support import HOLD, ONE, SAXPY, raises, unique, wait_until

KINDS = (CupyArray, TorchTensor, Interface, DLPack, OldDLPack)
OTHERS = """
__global__ void whereabouts(long long *out) {}
__global__ void shape(unsigned *out) {}
__global__ void fold(unsigned *sum, unsigned value) { *sum = *sum * 31 + value; }
__global__ void echo(void *out, void *other) {}
__global__ void nothing() {}
"""


@functools.cache
def module(arch="sm_80"):
    return kcache.compile(SAXPY + HOLD + OTHERS, arch=arch)


def whereabouts(kind, device=0, **keywords):
    """The stream and the device of a launch, which must be the same on both paths."""
    out, found = kind([-1, -1], "int64", device), []
    for _ in range(2):
        module("sm_90" if device else "sm_80")["whereabouts"](out, **ONE, **keywords)
        found.append(out.read())
    assert found[0] == found[1], found
    return found[0]


def test_saxpy_runs_on_every_kind_of_array():
    for first in KINDS:
        for second in KINDS:
            x, y = first([1, 2, 3]), second([10, 20, 30])
            for _ in range(2):
                module()["saxpy"](2, x, y, 3, grid=1, block=32)
            assert y.read() == [14, 28, 42], (first, second)


def test_a_repeated_launch_stays_in_c():
    saxpy, stream = module()["saxpy"], new_stream()
    for kind, stream_kind in ((CupyArray, CupyStream), (TorchTensor, TorchStream), (Interface, int)):
        args = 2.0, kind([1]), kind([0]), 1
        saxpy(*args, **ONE)
        for keywords in (
            {},
            {"stream": stream},
            {"stream": stream_kind(stream)},
            {"grid": (1, 1), "shared_bytes": 4},
        ):
            assert takes_fast_path(saxpy, *args, **keywords), (kind, keywords)
            args[2].read()
        assert args[2].read() == [10]
        assert takes_fast_path(kcache.compile(SAXPY + HOLD + OTHERS, arch="sm_80")["saxpy"], *args)


def test_the_shape_of_a_launch_arrives_or_is_refused():
    shape, out = module()["shape"], CupyArray([0] * 8, "uint32")
    for launch in (shape._launch, shape):
        launch(out, grid=(2, 3, 4), block=(5, 6), shared_bytes=100 << 10)
        assert out.read()[:7] == [2, 3, 4, 5, 6, 1, 100 << 10]
        launch(out, grid=7, block=[8])
        launch(out, grid=(9, 0), block=1)  # An empty grid has no work.
        assert out.read()[:7] == [7, 1, 1, 8, 1, 1, 0]
    for kind, words, keywords in [
        (TypeError, "divide with //", {"grid": 1.0}),
        (TypeError, "not bool", {"grid": True}),
        (ValueError, "not -1", {"grid": -1}),
        (ValueError, "not 4294967297", {"block": 2**32 + 1}),
        (ValueError, "one to three", {"grid": (1, 1, 1, 1)}),
        (ValueError, "one to three", {"grid": ()}),
        (ValueError, "shared_bytes", {"shared_bytes": -1}),
        (TypeError, "no keyword 'shared_mem'", {"shared_mem": 1}),
        (TypeError, "stream must be", {"stream": "default"}),
        (TypeError, "stream must be", {"stream": True}),
        (ValueError, "no handle", {"stream": -1}),
        (kcache.Error, "CUDA allows 1024", {"block": 2048}),
        (kcache.Error, "dynamic shared memory", {"shared_bytes": 1 << 20}),
    ]:
        raises(kind, words, shape, out, **(ONE | keywords))
    raises(TypeError, "needs grid and block", shape, out, grid=1)
    raises(TypeError, "needs grid and block", shape, (1,), (1,), (out,))
    raises(TypeError, "takes 1 arguments, but got 0", shape, **ONE)


def test_the_stream_is_the_given_one_or_else_the_frameworks():
    stream, other = new_stream(), new_stream()
    protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, other))
    for kind, framework in ((CupyArray, cupy), (TorchTensor, torch)):
        assert whereabouts(kind) == [0, 0]
        with current_stream(framework, stream):
            assert whereabouts(kind) == whereabouts(kind, stream=None) == [stream, 0]
            assert whereabouts(kind, stream=0) == [0, 0]
            for given in (other, CupyStream(other), TorchStream(other), protocol):
                assert whereabouts(kind, stream=given) == [other, 0]
    for named in (stream, 0):  # Numba names its default stream as 0.
        assert whereabouts(functools.partial(Interface, stream=named)) == [named, 0]


def check_order(array, stream, launch):
    """`launch` must fold 2 into the array after the stream's earlier work, and before its later work."""
    flags, address = CupyArray([0, 0], "int32"), ctypes.c_void_p(array.address)
    module()["hold"](flags, stream=stream, **ONE)
    module()["fold"](address, 1, stream=stream, **ONE)
    launch()
    module()["fold"](address, 3, stream=stream, **ONE)
    assert array.peek() == [0]
    flags.write([1, 1])
    assert array.read() == [(1 * 31 + 2) * 31 + 3]


def test_a_launch_is_ordered_with_the_stream_of_an_arrays_maker():
    theirs, ours, fold = new_stream(), new_stream(), module()["fold"]
    array = Interface([0], "uint32", stream=theirs)
    fold(Interface([0], "uint32"), 0, **ONE)  # Now the fast path must leave the order to the general path.
    check_order(array, theirs, lambda: fold(array, 2, stream=ours, **ONE))

    # With two frameworks, the first array's stream waits for the second's.
    flags, out = TorchTensor([0, 0], "int32"), CupyArray([0, 0], "int64")
    with current_stream(cupy, ours), current_stream(torch, theirs):
        module()["hold"](flags, **ONE)
        module()["echo"](out, flags, **ONE)
        assert is_busy(ours) and out.peek() == [0, 0]
        flags.write([1, 1])
        assert out.read() == [out.address, flags.address]


def test_dlpack_is_told_the_stream_and_waited_for():
    stream, flags = new_stream(), DLPack([0, 0], "int32")
    module()["hold"](flags, stream=stream, **ONE)
    assert flags.given_stream == stream and is_busy(stream)
    flags.write([1, 1])
    flags.read()
    flags.write([0, 0])
    with ThreadPoolExecutor(1) as pool:
        launch = pool.submit(module()["hold"], flags, **ONE)
        wait_until(lambda: flags.peek()[1])
        was_waiting = not launch.done()
        flags.write([1, 1])
        launch.result()
    assert was_waiting and flags.given_stream == 1 and not is_busy(0)


def test_dlpack_is_asked_on_the_arrays_device():
    """Each device has a default stream of its own, and the array's maker must order the right one."""
    out = DLPack([0, 0], "int64", device=1)
    with on_device(0):
        module("sm_90")["whereabouts"](out, **ONE)
    with on_device(1):
        assert out.given_context == current_context()


def changed(array, **attributes):
    vars(array).update(attributes)
    return array


def test_unfit_arrays_are_refused_with_the_cure():
    saxpy, host = module()["saxpy"], (ctypes.c_float * 2)()
    read_only = Interface([1, 2])
    read_only.__cuda_array_interface__["data"] = read_only.address, True
    for kind in (CupyArray, TorchTensor, Interface):
        saxpy(1, kind([1]), kind([1]), 1, **ONE)  # Now the fast path must refuse too.
    for words, array in [
        ("ascontiguousarray", changed(CupyArray([1]), _c_contiguous=False)),
        (".contiguous()", changed(TorchTensor([1]), contiguous=False)),
        ("on cpu; move it", changed(TorchTensor([1]), is_cuda=False, device="cpu")),
        (".detach()", changed(TorchTensor([1]), requires_grad=True)),
        (".detach()", torch.nn.Parameter([1])),
        ("resolve_neg", changed(TorchTensor([1]), negated=True)),
        ("nested", changed(TorchTensor([1]), is_nested=True)),
        ("no memory", changed(TorchTensor([1]), address=0)),
        ("array of bfloat16", TorchTensor([1], "bfloat16")),
        ("not contiguous", Interface([1, 2], strides=(8,))),
        ("not contiguous", Interface([1, 2, 3, 4], shape=(2, 2), strides=(4, 8))),
        ("mask", Interface([1], mask=Interface([1]))),
        ("big-endian", Interface([1], typestr=">f4")),
        ("CUDA has no memory", Interface([1], data=(ctypes.addressof(host), False))),
        ("read-only", read_only),
        ("read-only", changed(DLPack([1]), flags=1)),
        ("read-only", changed(DLPack([1]), flags=2)),
        ("not contiguous", changed(DLPack([1, 2]), stride=2)),
        ("array of bfloat16", DLPack([1], "bfloat16")),
        ("not on a CUDA device", changed(DLPack([1]), device_type=1)),
    ]:
        error = raises(Exception, words, saxpy, 1, None, array, 0, **ONE)
        assert isinstance(error, (TypeError, ValueError)) and str(error).startswith("argument 3 of saxpy ")
    conjugate = TorchTensor([1], "complex64")
    module()["echo"](CupyArray([0, 0], "int64"), conjugate, **ONE)
    raises(ValueError, "resolve_conj", module()["echo"], None, changed(conjugate, conjugated=True), **ONE)

    y = Interface([0, 0], shape=(1, 2), strides=(400, 4))
    saxpy(1, read_only, y, 2, grid=1, block=2)
    assert takes_fast_path(saxpy, 1, read_only, Interface([0]), 1)
    saxpy(1, Interface([], data=(0, False)), DLPack([]), 0, **ONE)
    assert y.read() == [1, 2]


def test_a_tensor_that_requires_grad_is_taken_where_autograd_is_off():
    x, y = torch.nn.Parameter([3]), TorchTensor([0])
    torch.has_grad = False
    try:
        module()["saxpy"](1, x, y, 1, **ONE)
        assert takes_fast_path(module()["saxpy"], 1, x, y, 1) and y.read() == [6]
    finally:
        torch.has_grad = True


def test_a_launch_goes_to_its_arrays_device():
    stream = new_stream()
    with on_device(0):
        before = current_context()
        for kind in KINDS:
            assert whereabouts(kind, device=1)[1] == 1 and current_context() == before
        with current_stream(torch, stream, device=1):
            assert whereabouts(TorchTensor, device=1) == [stream, 1] and whereabouts(TorchTensor) == [0, 0]
        saxpy, here, there = module()["saxpy"], CupyArray([1]), CupyArray([1], device=1)
        saxpy(1, here, here, 1, **ONE)
        raises(
            ValueError, "is on device 1, but an earlier one is on device 0", saxpy, 1, here, there, 1, **ONE
        )
        raises(kcache.Error, "the context's GPU is sm_90", saxpy, 1, there, there, 1, **ONE)
        assert current_context() == before


def test_a_thread_needs_no_context():
    def launch(device):
        assert current_context() is None
        if device is None:
            return module()["nothing"](**ONE), current_context() is not None
        return whereabouts(TorchTensor, device)[1], current_context() is not None

    for device, wanted in {None: (None, True), 0: (0, True), 1: (1, False)}.items():
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(launch, device).result() == wanted


def test_threads_load_and_launch_together():
    source = unique(SAXPY)

    def work(_):
        x, y = CupyArray([1]), CupyArray([0])
        for _ in range(200):
            kcache.compile(source)["saxpy"](1, x, y, 1, **ONE)
        return y.read(), kcache.compile(source)["saxpy"].load()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [([200], results[0][1])] * 4


def test_an_instance_keeps_its_variables_until_it_is_unloaded():
    source = """
        __constant__ float weights[8];
        __device__ int tally = 5, both_sides;
        namespace cfg { __device__ int mode; }
        __global__ void count(float *p) { tally++; *p = weights[cfg::mode] + both_sides; }
    """

    def tally():
        out.read()
        return ctypes.c_int.from_address(kcache.compile(source).variable("tally").address).value

    out = CupyArray([0])
    for _ in range(2):
        kcache.compile(source)["count"](out, **ONE)
        gc.collect()
    assert tally() == 7
    count, weights = kcache.compile(source)["count"], kcache.compile(source).variable("weights")
    assert weights.__cuda_array_interface__["shape"] == (32,)
    ctypes.c_float.from_address(weights.address).value = 2.5
    assert takes_fast_path(count, out) and out.read() == [2.5]
    kcache.compile(source).unload()
    assert not takes_fast_path(count, out) and tally() == 6 and out.read() == [0]
    raises(kcache.NotFoundError, "tally", kcache.compile(source).variable, "taly")


def test_launches_leak_no_references():
    saxpy, stream = module()["saxpy"], CupyStream(new_stream())
    x, y, factor = CupyArray([1]), TorchTensor([0]), float("1.5")
    z = Interface([0], stream=stream.ptr)
    watched = [
        z,
        z.__cuda_array_interface__,
        *z.__cuda_array_interface__["data"][:1],
        x,
        x.data,
        x.dtype,
        y,
        y.dtype,
        factor,
        stream,
        stream.ptr,
        saxpy,
    ]

    def references():
        for _ in range(50):
            saxpy(factor, x, x, 0, stream=stream, **ONE)
            saxpy(factor, y, y, 0, **ONE)
            saxpy(factor, z, z, 0, **ONE)
            saxpy(factor, x, y, 0, **ONE)
            raises(TypeError, "", saxpy, factor, x, x, factor, **ONE)
        gc.collect()
        return [sys.getrefcount(value) for value in watched]

    assert references() == references()
