"""A kernel: its row of the module's table, the check of its arguments, and the general path of a
launch in the caller's context. native/launcher.c has the fast path."""

from __future__ import annotations

import ctypes
import importlib
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _driver, _native
from ._arrays import Array, DLPackArray, element_of_dtype, read_gpu_array, stream_handle
from ._declarations import find_types
from ._errors import a_type, type_name
from ._parameters import (
    ParameterType,
    bytes_of,
    list_in_signature,
    numpy_scalar,
    pack_value,
    parse_type,
    split_list,
)

if TYPE_CHECKING:
    from ._module import Module

ARGUMENT_ERRORS = (TypeError, ValueError, OverflowError)
UNKNOWN = ParameterType("of an unknown type")


class Param(NamedTuple):
    """Where a parameter lies among the packed arguments, in bytes."""

    offset: int
    size: int


def count_of(value: Any, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        cure = "; divide with //" if isinstance(value, float) else ""
        raise TypeError(f"{what} takes whole numbers, not {type_name(value)}{cure}")
    if not 0 <= (count := operator.index(value)) < 1 << 31:
        raise ValueError(f"{what} takes numbers from 0 to {(1 << 31) - 1}, not {count}")
    return count


def sides_of(value: int | Sequence[int], what: str) -> tuple[int, ...]:
    sides = value if isinstance(value, (tuple, list)) else (value,)
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"{what} takes one to three numbers, not {len(sides)}")
    return (*[count_of(side, what) for side in sides], 1, 1)[:3]


class Arguments:
    """The arguments of one launch, as they are packed. The caller reads and sets the arrays."""

    def __init__(self, kernel: Kernel, values: tuple[object, ...]) -> None:
        if len(values) != len(kernel.params):
            cure = "; grid and block are keywords" if len(values) > len(kernel.params) else ""
            raise TypeError(
                f"{kernel.signature} takes {len(kernel.params)} arguments, but got {len(values)}{cure}"
            )
        self.kernel, self.values, self.types = kernel, values, kernel._parameter_types()
        self.packed = bytearray(sum(kernel.params[-1]) if kernel.params else 0)
        self.array_positions: list[int] = []
        for position, value in enumerate(values):
            try:
                self.pack(position, value)
            except ARGUMENT_ERRORS as error:
                raise self.located(position, error) from None

    def located(self, position: int, error: Exception) -> Exception:
        kind = next(kind for kind in ARGUMENT_ERRORS if isinstance(error, kind))
        return kind(f"argument {position + 1} of {self.kernel.name} {error}")

    def pack(self, position: int, value: object) -> None:
        wanted, (offset, size) = self.types[position], self.kernel.params[position]
        if wanted is UNKNOWN:
            self.packed[offset : offset + size] = self.unchecked_bytes(value, size)
        elif value is None and wanted.is_pointer:
            if wanted.is_reference:
                raise TypeError(f"is None, but its parameter is the reference {wanted.text}")
            self.kernel._accepted[position].add(type(None))
        elif not wanted.is_pointer:
            self.packed[offset : offset + size] = pack_value(value, wanted, size)
            if type(value) is bytes or (numpy_scalar(value) is value and self.is_plain_scalar(value, wanted)):
                self.kernel._accepted[position].add(type(value))
        elif isinstance(value, ctypes.c_void_p):
            self.packed[offset : offset + size] = bytes(value)
        else:
            self.array_positions.append(position)

    def unchecked_bytes(self, value: object, size: int) -> bytes:
        if value is None and size == 8:
            return bytes(size)
        # The parameter may be a pointer, which must not get a small array's contents as its address.
        arrays = bytearray, memoryview, ctypes.Array, getattr(sys.modules.get("numpy"), "ndarray", ())
        if isinstance(value, arrays) or bytes_of(value) is None:
            cure = f'give its types, as in module.kernel("{self.kernel.name}", "float, const float *")'
            problem = 'is extern "C", and kcache could not find its declaration'
            raise TypeError(f"is {a_type(value)}, which cannot be checked: the kernel {problem}; {cure}")
        return pack_value(value, UNKNOWN, size)

    @staticmethod
    def is_plain_scalar(scalar: Any, wanted: ParameterType) -> bool:
        """Whether the fast path, with int() or float(), gets the value that the rules here give."""
        if wanted.fast_kind == "f":
            return scalar.dtype.char in "efd"
        return wanted.fast_kind != "x" and scalar.dtype.kind in "iub"

    def no_array(self, position: int) -> TypeError:
        value = self.values[position]
        cure = "pass an array, or None"
        cure += ", or an address as ctypes.c_void_p(address)" if isinstance(value, int) else ""
        return TypeError(f"is {a_type(value)}, but its parameter is {self.types[position].text}; {cure}")

    def check_array(self, position: int, array: Array) -> None:
        wanted = self.types[position]
        if not wanted.takes_elements(array.element):
            cure = f"convert the array to {wanted.element}, or view it as that"
            raise TypeError(f"is an array of {array.element}, but its parameter is {wanted.text}; {cure}")
        if array.is_read_only and not wanted.is_const:
            cure = "pass an array that can be written, or make the parameter const"
            raise ValueError(f"is read-only, but its parameter is {wanted.text}; {cure}")
        if wanted.is_reference and not array.address:
            raise ValueError(f"is empty, but its parameter is the reference {wanted.text}")

    def set_address(self, position: int, address: int) -> None:
        wanted, offset = self.types[position], self.kernel.params[position].offset
        if address % wanted.alignment:
            raise ValueError(f"is not aligned to the {wanted.alignment} bytes of {wanted.text}; make a copy")
        self.packed[offset : offset + 8] = address.to_bytes(8, "little")


class Kernel(_native.Launcher):
    """A kernel of a module. A call queues a launch in the caller's CUDA context:

        kernel(*args, grid, block, shared_bytes=0, stream=None)

    The default stream is the current one of the framework that the arrays belong to.

    name          As in the source: "img::blur<float, 3>"
    symbol        As the driver knows it
    signature     The name with its parameter types, where the symbol tells them
    params        The offset and size of each parameter
    max_threads   From __launch_bounds__, or 0
    registers, shared_bytes, local_bytes    What it uses; 0 for a module without a cubin
    """

    __module__ = "kcache"

    def __init__(self, module: Module, row: _native._KernelRow, types: str | None) -> None:
        self._module, self._row, self._given_types = module, row, types
        self.name, self.symbol, self.signature, params = row[:4]
        self.max_threads, self.registers, self.shared_bytes, self.local_bytes = row[4:]
        self.params = tuple(Param(*param) for param in params)
        self._types: list[ParameterType] | None = None
        # For each parameter, the types and dtypes that the fast path may take.
        self._accepted: list[set[object]] = [set() for _ in params]
        self._functions: dict[_driver.Context, tuple[_native.Handle, int]] = {}
        if types is not None and (problem := self._misfit(types)):
            raise ValueError(f"types={types!r} does not fit {self.name}: {problem}")

    def __repr__(self) -> str:
        return f"<kcache.Kernel {self.signature}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self._module, self._row, self._given_types)

    def _misfit(self, types: str) -> str | None:
        texts = split_list(types)
        if len(texts) != len(self.params):
            return f"it has {len(self.params)} parameters, not {len(texts)}"
        for position, (text, param) in enumerate(zip(texts, self.params), 1):
            if parse_type(text).size not in (None, param.size):
                return f"parameter {position} has {param.size} bytes, which {text} has not"
        return None

    def _parameter_types(self) -> list[ParameterType]:
        if self._types is not None:
            return self._types
        listed = self._given_types if self._given_types is not None else list_in_signature(self.signature)
        if listed is None:
            listed = find_types(self._module, self.name) if self.params else ""
        if listed is None or len(split_list(listed)) != len(self.params):
            return [UNKNOWN] * len(self.params)  # An equal module with a source may come later.
        types = [parse_type(text) for text in split_list(listed)]
        # A struct of the user's may have the name of one of CUDA's types.
        types = [
            wanted if wanted.size in (None, param.size) else ParameterType(wanted.text)
            for wanted, param in zip(types, self.params)
        ]
        self._set_parameters(
            tuple(
                (wanted.fast_kind, *param, wanted.alignment, wanted.is_const, accepted)
                for wanted, param, accepted in zip(types, self.params, self._accepted)
            )
        )
        self._types = types
        return types

    @property
    def types(self) -> list[str] | None:
        """The parameters' C++ types, by which arguments are checked. None if they cannot be known."""
        types = self._parameter_types()
        return None if UNKNOWN in types else [wanted.text for wanted in types]

    def _function(self, context: _driver.Context) -> tuple[_native.Handle, int]:
        """The instance and the CUfunction in `context`, which must be current."""
        known = self._functions.get(context)
        if known is None or known[0].is_closed():
            instance = self._module._instance(context)
            known = instance, self._bind_context(context.id, context.device, instance, self.symbol)
            self._functions[context] = known
        return known

    def load(self, device: int | None = None) -> int:
        """Loads the kernel now, and not at its first launch. Returns its CUfunction, for the Driver API."""
        self._parameter_types()
        with _driver.OnDevice(device) as context:
            return self._function(context)[1]

    def run(
        self,
        *args: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        cluster: int | Sequence[int] | None = None,
        cooperative: bool = False,
        deadline: float | None = None,
    ) -> None:
        """Runs the kernel on NumPy arrays in the daemon's executor, and waits. See Executor.run."""
        from ._executor import executor_for

        executor_for(self._module._settings, args).run(
            self,
            *args,
            grid=grid,
            block=block,
            shared_bytes=shared_bytes,
            cluster=cluster,
            cooperative=cooperative,
            deadline=deadline,
        )

    def _launch(
        self,
        *args: object,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared_bytes: int = 0,
        stream: object = None,
        **others: object,
    ) -> None:
        if others or grid is None or block is None:
            usage = f"{self.name}(*args, grid=..., block=..., shared_bytes=0, stream=None)"
            problem = f"has no keyword {next(iter(others))!r}" if others else "needs grid and block"
            raise TypeError(f"a launch {problem}; call {usage}")
        grid, block = sides_of(grid, "grid"), sides_of(block, "block")
        shared_bytes = count_of(shared_bytes, "shared_bytes")
        launch = Launch(Arguments(self, args), None if stream is None else stream_handle(stream))
        with _driver.OnDevice(launch.device) as context:
            launch.export_arrays()
            if 0 in grid:
                return
            instance = self._function(context)[0]
            for other in launch.other_streams:
                _driver.order(other, launch.stream)
            packed = bytes(launch.arguments.packed)
            _native.instance_launch(instance, self.symbol, packed, grid, block, shared_bytes, launch.stream)
            for other in launch.other_streams:
                _driver.order(launch.stream, other)
            # DLPack has no way to tell an array's maker of the work that is now queued.
            if launch.exported and stream is None:
                _driver.wait_for(launch.stream)


class Launch:
    """Reads the arrays of a launch in the caller's context, and chooses its device and its stream."""

    def __init__(self, arguments: Arguments, given_stream: int | None) -> None:
        self.arguments = arguments
        self.device: int | None = None
        self.exported: list[Array] = []
        self.deferred: list[tuple[int, DLPackArray]] = []
        streams = []
        position = 0
        try:
            for position in arguments.array_positions:
                array = self.read(position)
                if isinstance(array, DLPackArray):
                    self.deferred.append((position, array))
                    continue
                self.add(position, array)
                # With a stream of the caller's, CuPy and PyTorch leave the order to the caller too.
                if array.stream is not None and (given_stream is None or not array.is_framework_array):
                    streams.append(array.stream)
        except ARGUMENT_ERRORS as error:
            raise arguments.located(position, error) from None
        self.stream = given_stream if given_stream is not None else streams[0] if streams else 0
        self.other_streams = {other or _driver.LEGACY_STREAM for other in streams}
        self.other_streams.discard(self.stream or _driver.LEGACY_STREAM)

    def export_arrays(self) -> None:
        """The launch's context must be current, as it decides which device's default stream is meant."""
        for position, unread in self.deferred:
            try:
                self.exported.append(unread.export(self.stream))
                self.add(position, self.exported[-1])
            except ARGUMENT_ERRORS as error:
                raise self.arguments.located(position, error) from None

    def read(self, position: int) -> Array | DLPackArray:
        value = self.arguments.values[position]
        array = read_gpu_array(value)
        if array is None:
            if type_name(value) == "kcache.DeviceArray":
                raise TypeError("is in the executor's memory; launch with Kernel.run or Executor.launch")
            raise self.arguments.no_array(position)
        if array.device is not None:
            if self.device not in (None, array.device):
                problem = f"is on device {array.device}, but an earlier one is on device {self.device}"
                raise ValueError(f"{problem}; copy it there, or pass its address as a ctypes.c_void_p")
            self.device = array.device
        return array

    def add(self, position: int, array: Array) -> None:
        self.arguments.check_array(position, array)
        self.arguments.set_address(position, array.address)
        self.arguments.kernel._accepted[position].update(array.fast_kinds)


class Variable:
    """A module's variable in one context. `cupy.asarray` and `torch.as_tensor` take it without a copy."""

    def __init__(self, name: str, address: int, size: int, dtype: Any) -> None:
        typestr, unit = "|u1", 1
        if not isinstance(dtype, str) or dtype != "uint8":
            dtype = importlib.import_module("numpy").dtype(dtype)
            element_of_dtype(dtype)  # refuses what a kernel cannot read
            typestr, unit = dtype.str, dtype.itemsize
        if unit == 0 or size % unit:
            raise ValueError(f"{name} has {size} bytes, which is no whole number of {dtype}")
        self.address, self.size = address, size
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size // unit,),
            "typestr": typestr,
            "strides": None,
            "stream": None,
        }
