"""Reads an array's address, element type, device and stream, whoever made the array.

Each message continues "argument 2 of saxpy ...". native/arrays.c reads the same attributes of
CuPy's and PyTorch's arrays, and must accept nothing that is refused here.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _driver, _native
from ._errors import a_type, type_name

TYPESTR_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex", "V": "void", "S": "bytes"}
DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
DLPACK_NAMES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
DLPACK_CUDA, DLPACK_MANAGED = 2, 13
BUFFER_KINDS = {"?": "b", "c": "u"} | dict.fromkeys("bhilqn", "i") | dict.fromkeys("BHILQN", "u")
BUFFER_KINDS |= dict.fromkeys("efd", "f")
USE_RUN = "copy it to the GPU, or launch with Kernel.run, which takes NumPy arrays"


class Array(NamedTuple):
    address: int  # 0 if it is empty
    element: str
    is_read_only: bool = False
    device: int | None = None  # None if any device can reach it
    stream: int | None = None  # the stream on which its maker works with it
    is_framework_array: bool = False  # CuPy's or PyTorch's
    fast_kinds: tuple[object, ...] = ()  # the dtype and so on, by which the fast path may take its like
    size: int = 0  # in bytes, for an array on the host
    owner: object = None  # keeps the memory alive


# ---- Layouts ----


@functools.cache
def element_of_typestr(typestr: str) -> str:
    order, kind, size = typestr[0], typestr[1], typestr[2:]
    if kind == "O":
        raise TypeError("holds Python objects, which a kernel cannot read")
    if order == ">" and size != "1":
        raise TypeError("is big-endian; convert it with astype")
    return (
        "bool"
        if kind == "b"
        else f"{TYPESTR_KINDS[kind]}{int(size) * 8}"
        if kind in TYPESTR_KINDS
        else typestr
    )


@functools.lru_cache(maxsize=256)
def element_of_dtype(dtype: Any) -> str:
    """For a dtype of NumPy's, which CuPy uses too. Only the name tells a bfloat16."""
    if dtype.hasobject:
        return element_of_typestr("|O")
    return str(dtype.name) if dtype.isnative else element_of_typestr(f">{dtype.str[1:]}")


def check_contiguous(is_contiguous: bool, cure: str) -> None:
    if not is_contiguous:
        raise ValueError(f"is not contiguous in C order, and a kernel gets only its address; {cure}")


def check_strides(shape: Sequence[int], strides: Sequence[int] | None, unit: int) -> None:
    for length, stride in zip(reversed(shape), reversed(strides)) if strides and 0 not in shape else ():
        check_contiguous(length == 1 or stride == unit, "make a contiguous copy")
        unit *= length


# ---- CuPy and PyTorch ----


@functools.cache
def cupy_current_stream(cupy: Any) -> Callable[[int], Any]:
    current: Callable[[int], Any] = cupy.cuda.get_current_stream
    _native.register_framework("cupy", cupy.ndarray, cupy.ndarray, cupy.cuda.Stream, "ptr", current, None)
    return current


def read_cupy(array: Any, cupy: Any) -> Array:
    check_contiguous(array._c_contiguous, "use cupy.ascontiguousarray")
    element, device = element_of_dtype(array.dtype), array.data.device_id
    if device < 0:  # CuPy knows no device for an empty array that it did not allocate.
        return Array(array.data.ptr, element)
    stream = cupy_current_stream(cupy)(device).ptr
    return Array(array.data.ptr, element, False, device, stream, True, (array.dtype,))


@functools.cache
def torch_current_stream(torch: Any) -> Callable[[int], int]:
    # Triton and torch.compile use the private function too. The public one makes a Stream object.
    current: Callable[[int], int] = getattr(
        torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
    )
    types = torch.Tensor, torch.nn.Parameter, torch.cuda.Stream
    _native.register_framework("torch", *types, "cuda_stream", current, torch.is_grad_enabled)
    return current


def read_torch(tensor: Any, torch: Any) -> Array:
    if not tensor.is_cuda:
        raise TypeError(
            f"is a tensor on {tensor.device}; move it with .cuda(), or give its .numpy() to Kernel.run"
        )
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError("is a sparse or nested tensor; pass the dense tensors that it is made of")
    check_contiguous(tensor.is_contiguous(), "use .contiguous()")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("is a conjugated or negated view of other values; use .resolve_conj().resolve_neg()")
    if tensor.requires_grad and torch.is_grad_enabled():
        cure = "pass its .detach(), or launch under torch.no_grad() or in a torch.autograd.Function"
        raise ValueError(f"requires grad, but autograd cannot follow a kernel; {cure}")
    address, device = tensor.data_ptr(), tensor.get_device()
    if address == 0 and tensor.numel() > 0:
        raise ValueError(f"is {a_type(tensor)} with no memory of its own; pass a plain tensor")
    element = str(tensor.dtype).removeprefix("torch.")
    kinds = () if tensor.is_complex() else (tensor.dtype,)  # The fast path does not ask for is_conj.
    return Array(address, element, False, device, torch_current_stream(torch)(device), True, kinds)


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise TypeError(f"the stream has version {version} of __cuda_stream__, and kcache knows 0")
    elif type_name(stream).startswith("cupy."):
        handle = getattr(stream, "ptr", None) if hasattr(stream, "wait_event") else None
    else:
        handle = getattr(stream, "cuda_stream", stream)
    if isinstance(handle, bool) or not isinstance(handle, int):
        wanted = "an int, CuPy's or PyTorch's Stream, or an object with __cuda_stream__"
        raise TypeError(f"stream must be {wanted}, not {type_name(stream)}")
    if not 0 <= handle < 1 << 64:
        raise ValueError(f"stream is {handle}, which is no handle of a stream")
    return int(handle)


# ---- The two protocols ----


def read_interface(kind: type, interface: dict[str, Any]) -> Array:
    address, is_read_only = interface["data"]
    element = element_of_typestr(interface["typestr"])
    if interface.get("mask") is not None:
        raise ValueError("has a mask, which a kernel would not see; pass the data and the mask apart")
    if interface.get("strides"):
        check_strides(
            interface["shape"], interface["strides"], int(interface["typestr"][2:].partition("[")[0])
        )
    if 0 in interface["shape"]:
        return Array(0, element)
    is_known, device = _driver.locate(address)
    if not is_known:
        raise ValueError(f"has the address {address:#x}, where CUDA has no memory")
    # The protocol forbids the stream 0, yet Numba gives it. The legacy stream waits for either default.
    stream = interface.get("stream")
    return Array(address, element, is_read_only, device, stream, False, (kind, interface["typestr"]))


class DLPackArray(NamedTuple):
    """An array that can be read only once the launch's stream is known."""

    array: Any
    device: int | None
    is_read_only: bool

    def export(self, stream: int) -> Array:
        """The array's maker has `stream` wait until the array is ready."""
        stream = stream or _driver.LEGACY_STREAM
        try:
            capsule = self.array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # The maker is older than DLPack 1.
            capsule = self.array.__dlpack__(stream=stream)
        address, (code, bits, lanes), shape, strides, is_read_only = _native.read_dlpack(capsule)
        check_strides(shape, strides, 1)
        element = DLPACK_NAMES.get(code) or f"{DLPACK_KINDS.get(code, f'DLPack type {code} of size ')}{bits}"
        address = 0 if 0 in shape else address
        return Array(address, element, is_read_only or self.is_read_only, self.device, owner=capsule)


def read_gpu_array(value: Any) -> Array | DLPackArray | None:
    """Gives None if the value is no array at all."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    # Before release 13, CuPy could not tell the current stream of a given device.
    if cupy and isinstance(value, getattr(cupy, "ndarray", ())) and int(cupy.__version__.split(".")[0]) >= 13:
        return read_cupy(value, cupy)
    if isinstance(value, getattr(torch, "Tensor", ())):
        return read_torch(value, torch)
    has_dlpack = hasattr(value, "__dlpack_device__")
    # JAX's arrays are immutable, and only DLPack tells when one is ready, or that it is a bfloat16.
    is_jax = isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
    interface = None if is_jax else getattr(value, "__cuda_array_interface__", None)
    # The interface has had a stream since its version 3.
    if interface is not None and (interface["version"] >= 3 or not has_dlpack):
        return read_interface(type(value), interface)
    if has_dlpack:
        kind, device = value.__dlpack_device__()
        if kind in (DLPACK_CUDA, DLPACK_MANAGED):
            is_read_only = is_jax or bool(interface and interface["data"][1])
            return DLPackArray(value, device if kind == DLPACK_CUDA else None, is_read_only)
    if has_dlpack or hasattr(value, "__array_interface__"):
        raise TypeError(f"is {a_type(value)} that is not on a CUDA device; {USE_RUN}")
    return None


# ---- Arrays on the host, for the executor ----


def read_buffer(view: memoryview) -> Array:
    check_contiguous(view.c_contiguous, "make a contiguous copy")
    order = ">" if view.format[0] in ">!" else "<"
    kind = "O" if view.format == "O" else BUFFER_KINDS.get(view.format.lstrip("@=<>!"), "V")
    element = element_of_typestr(f"{order}{kind}{view.itemsize}")
    if view.nbytes == 0:
        return Array(0, element)
    # ctypes gives the address only of memory that can be written.
    memory = ctypes.c_char.from_buffer(bytearray(view) if view.readonly else view)
    return Array(ctypes.addressof(memory), element, view.readonly, size=view.nbytes, owner=memory)


def read_host_array(value: Any) -> Array | None:
    """Takes NumPy's arrays, and whatever has the buffer protocol. Gives None for anything else."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.ndarray):
        if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            raise ValueError("has a mask, which a kernel would not see; pass the data and the mask apart")
        check_contiguous(value.flags.c_contiguous, "use numpy.ascontiguousarray")
        address, is_read_only = value.__array_interface__["data"]
        size = value.nbytes
        return Array(
            address if size else 0, element_of_dtype(value.dtype), is_read_only, size=size, owner=value
        )
    if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
        cure = "call the kernel itself for arrays on a GPU, or convert this one to a NumPy array"
        raise TypeError(f"is {a_type(value)}, which the executor cannot reach; {cure}")
    if numpy is not None and isinstance(value, numpy.generic) or isinstance(value, ctypes._SimpleCData):
        return None
    try:
        view = memoryview(value)
    except TypeError:
        return None
    return read_buffer(view)
