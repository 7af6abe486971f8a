"""The calls to the CUDA driver that the general path of a launch needs: contexts and streams."""

from __future__ import annotations

import ctypes
import functools
import time
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from typing import NamedTuple

from . import _native
from ._errors import Error

NOT_INITIALIZED, NOT_READY = 3, 600
LEGACY_STREAM = 1  # what the driver takes the stream 0 to be
EVENT_DISABLE_TIMING = 2
MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL = 2, 8, 9
MEMORY_ON_DEVICE = 2


class Context(NamedTuple):
    handle: int
    id: int  # Unlike a handle, an id is never used again.
    device: int


def failure(cuda: ctypes.CDLL, result: int, action: str) -> Error:
    name, meaning = c_char_p(), c_char_p()
    cuda.cuGetErrorName(result, byref(name))
    cuda.cuGetErrorString(result, byref(meaning))
    cause = (b"%s (%s)" % (meaning.value or b"unknown error", name.value or b"no name")).decode()
    if result == NOT_INITIALIZED:
        cause += "; CUDA does not survive a fork, so spawn the process, or use Kernel.run"
    return Error("driver", f"the driver cannot {action}: {cause}")


@functools.cache
def driver() -> ctypes.CDLL:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        cuda = None
    if cuda is None or not hasattr(cuda, "cuCtxGetId"):
        problem = "this machine has no NVIDIA driver for CUDA 12 or later (libcuda.so.1)"
        raise Error("driver", f"{problem}, so it can only compile")
    if result := cuda.cuInit(0):
        raise failure(cuda, result, "start")
    return cuda


def check(result: int, action: str) -> None:
    if result:
        raise failure(driver(), result, action)


def current_handle() -> int:
    handle = c_void_p()
    check(driver().cuCtxGetCurrent(byref(handle)), "tell the current context")
    return handle.value or 0


def make_current(handle: int) -> None:
    check(driver().cuCtxSetCurrent(c_void_p(handle)), "make a context current")


_contexts: dict[int, Context] = {}


def current_context() -> Context | None:
    if not (handle := current_handle()):
        return None
    id, device = c_uint64(), c_int()
    check(driver().cuCtxGetId(c_void_p(handle), byref(id)), "use the current context")
    if id.value not in _contexts:
        check(driver().cuCtxGetDevice(byref(device)), "tell the current device")
        _contexts[id.value] = Context(handle, id.value, device.value)
    return _contexts[id.value]


@functools.cache
def primary_context(ordinal: int) -> int:
    """The context that CuPy, PyTorch and the CUDA runtime use on this device."""
    device, handle = c_int(), c_void_p()
    check(driver().cuDeviceGet(byref(device), ordinal), f"find device {ordinal}")
    check(driver().cuDevicePrimaryCtxRetain(byref(handle), device), f"make a context on device {ordinal}")
    return handle.value or 0


class OnDevice:
    """Gives the current context if it is on `device`, or if that is None. Otherwise it makes the
    device's primary context current for the while."""

    def __init__(self, device: int | None) -> None:
        self.device = device
        self.earlier: int | None = None

    def __enter__(self) -> Context:
        context = current_context()
        if context and self.device in (None, context.device):
            return context
        make_current(primary_context(self.device or 0))
        # A thread with no context keeps that of device 0, as after any call of the CUDA runtime.
        if context or self.device:
            self.earlier = context.handle if context else 0
        context = current_context()
        assert context
        return context

    def __exit__(self, *_: object) -> None:
        if self.earlier is not None:
            make_current(self.earlier)


def unload_from(context: Context, instance: _native.Handle) -> None:
    earlier, id = current_handle(), c_uint64()
    if driver().cuCtxGetId(c_void_p(context.handle), byref(id)) or id.value != context.id:
        return  # A reset of the device has freed the instance.
    make_current(context.handle)
    try:
        check(driver().cuCtxSynchronize(), "finish the context's work")
        instance.close()
    finally:
        make_current(earlier)


def locate(address: int) -> tuple[bool, int | None]:
    """Whether CUDA knows the memory, and its device. Any device can reach managed or pinned memory."""
    kind, is_managed, device = c_uint(), c_uint(), c_int()
    attributes = (c_int * 3)(MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL)
    places = (c_void_p * 3)(*map(ctypes.addressof, (kind, is_managed, device)))
    check(driver().cuPointerGetAttributes(3, attributes, places, c_uint64(address)), "locate an array")
    return kind.value != 0, device.value if kind.value == MEMORY_ON_DEVICE and not is_managed.value else None


def order(first: int, then: int) -> None:
    """Has the stream `then` wait for what is queued on the stream `first` by now."""
    event, action = c_void_p(), "order two streams"
    check(driver().cuEventCreate(byref(event), EVENT_DISABLE_TIMING), action)
    try:
        check(driver().cuEventRecord(event, c_void_p(first)), action)
        check(driver().cuStreamWaitEvent(c_void_p(then), event, 0), action)
    finally:
        driver().cuEventDestroy_v2(event)


def wait_for(stream: int) -> None:
    """Polls, as a signal cannot end the driver's own wait. The pauses add about 2% to the time."""
    started = time.monotonic()
    while (result := driver().cuStreamQuery(c_void_p(stream))) == NOT_READY:
        if (waited := time.monotonic() - started) > 0.002:
            time.sleep(min(waited / 50, 0.05))
    check(result, "finish the kernel")
