"""Arrays in the fake driver's memory, which the tests can read directly: one kind for each protocol,
and stand-ins for CuPy and PyTorch with the attributes that kcache reads. gpu_test.py has the real ones."""

import collections
import contextlib
import ctypes
import struct
import sys
import types
from ctypes import byref, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

from support import ONE

cuda = ctypes.CDLL("libcuda.so.1")
FORMATS = {"float32": "f", "float64": "d", "int32": "i", "uint32": "I", "int64": "q", "uint8": "B"}
FORMATS |= {"bfloat16": "H", "complex64": "Q"}


def current_context():
    context = c_void_p()
    cuda.cuCtxGetCurrent(byref(context))
    return context.value


@contextlib.contextmanager
def on_device(device):
    earlier, context = current_context(), c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), device)
    cuda.cuCtxSetCurrent(context)
    try:
        yield
    finally:
        cuda.cuCtxSetCurrent(c_void_p(earlier))


def new_stream():
    stream = c_void_p()
    assert cuda.cuStreamCreate(byref(stream), 0) == 0
    return stream.value


def is_busy(stream):
    return cuda.cuStreamQuery(c_void_p(stream)) != 0


class Memory:
    def __init__(self, values, element="float32", device=0):
        self.format, self.element, self.ordinal = f"{len(values)}{FORMATS[element]}", element, device
        self.shape, self.size, address = (len(values),), struct.calcsize(self.format), c_uint64()
        with on_device(device):
            assert cuda.cuMemAlloc_v2(byref(address), ctypes.c_size_t(self.size)) == 0
        self.address = address.value
        self.write(values)

    def write(self, values):
        ctypes.memmove(self.address, struct.pack(self.format, *values), self.size)

    def peek(self):
        return list(struct.unpack(self.format, ctypes.string_at(self.address, self.size)))

    def read(self):
        assert cuda.cuCtxSynchronize() == 0
        return self.peek()


class Interface(Memory):
    def __init__(self, values, element="float32", device=0, **fields):
        super().__init__(values, element, device)
        typestr = f"<{element[0]}{struct.calcsize(FORMATS[element])}"
        self.__cuda_array_interface__ = {"version": 3, "shape": self.shape, "typestr": typestr}
        self.__cuda_array_interface__ |= {"data": (self.address, False), **fields}


class Tensor(ctypes.Structure):
    _fields_ = [("data", c_uint64), ("device_type", c_int32), ("device", c_int32), ("dimensions", c_int32)]
    _fields_ += [("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)]
    _fields_ += [
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("offset", c_uint64),
    ]


class VersionedTensor(ctypes.Structure):
    _fields_ = [("version", c_uint32 * 2), ("owner", c_void_p * 2), ("flags", c_uint64), ("tensor", Tensor)]


def capsule_of(structure, name):
    new = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
    return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(structure), name, None)


class OldDLPack(Memory):
    device_type, stride, flags, given_stream = 2, 1, 0, None

    def __dlpack_device__(self):
        return self.device_type, self.ordinal

    def describe(self, stream):
        self.given_stream, self.given_context = stream, current_context()
        code, bits = (
            {"i": 0, "u": 1, "f": 2, "b": 4}[self.element[0]],
            struct.calcsize(FORMATS[self.element]) * 8,
        )
        shape, strides = (c_int64 * 1)(*self.shape), (c_int64 * 1)(self.stride)
        self.tensor = Tensor(self.address - 64, 2, self.ordinal, 1, code, bits, 1, shape, strides, 64)
        return self.tensor

    def __dlpack__(self, stream):
        return capsule_of(self.describe(stream), b"dltensor")


class DLPack(OldDLPack):
    def __dlpack__(self, *, stream, max_version):
        self.versioned = VersionedTensor(max_version, flags=self.flags, tensor=self.describe(stream))
        return capsule_of(self.versioned, b"dltensor_versioned")


# ---- The frameworks ----


def install(name, **attributes):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(attributes, streams=collections.defaultdict(int))
    return module


class CupyStream:
    __module__ = "cupy.cuda.stream"
    wait_event = None

    def __init__(self, ptr):
        self.ptr = ptr


class CupyArray(Memory):
    _c_contiguous = True
    Dtype = collections.namedtuple("Dtype", "name hasobject isnative")

    def __init__(self, values, element="float32", device=0):
        super().__init__(values, element, device)
        self.dtype = self.Dtype(element, False, True)
        self.data = types.SimpleNamespace(ptr=self.address if values else 0, device_id=device)


class TorchStream:
    def __init__(self, cuda_stream):
        self.cuda_stream = cuda_stream


class TorchTensor(Memory):
    is_cuda, device, layout, is_nested, requires_grad = True, "cuda", "strided", False, False
    contiguous, conjugated, negated = True, False, False

    def __init__(self, values, element="float32", device=0):
        super().__init__(values, element, device)
        self.dtype = f"torch.{element}"

    def data_ptr(self):
        return self.address if self.size else 0

    def get_device(self):
        return self.ordinal

    def numel(self):
        return self.shape[0]

    def is_contiguous(self):
        return self.contiguous

    def is_complex(self):
        return "complex" in self.dtype

    def is_conj(self):
        return self.conjugated

    def is_neg(self):
        return self.negated


cupy = install("cupy", __version__="13.0.0", ndarray=CupyArray, cuda=types.SimpleNamespace(Stream=CupyStream))
cupy.cuda.get_current_stream = lambda device: CupyStream(cupy.streams[device])
torch = install("torch", Tensor=TorchTensor, strided="strided", has_grad=True)
torch.nn = types.SimpleNamespace(Parameter=type("Parameter", (TorchTensor,), {"requires_grad": True}))
torch.cuda = types.SimpleNamespace(Stream=TorchStream)
torch._C = types.SimpleNamespace(_cuda_getCurrentRawStream=lambda device: torch.streams[device])
torch.is_grad_enabled = lambda: torch.has_grad


@contextlib.contextmanager
def current_stream(framework, stream, device=0):
    framework.streams[device] = stream
    try:
        yield
    finally:
        framework.streams[device] = 0


def takes_fast_path(kernel, *args, **keywords):
    """Launches, and tells whether that needed no call of the general path."""
    calls, general_path = [], kernel._launch
    kernel._launch = lambda *args, **keywords: (calls.append(1), general_path(*args, **keywords))
    try:
        kernel(*args, **(ONE | keywords))
    finally:
        del kernel._launch
    return not calls
