"""Launches in the daemon's executor, from a process that loads no CUDA library."""

from __future__ import annotations

import importlib
import math
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import _native
from ._arrays import Array, element_of_dtype, read_host_array
from ._client import DEFAULT_SETTINGS, Client, chosen, client_with
from ._errors import FaultError, type_name
from ._kernel import ARGUMENT_ERRORS, Arguments, Kernel, count_of, sides_of
from ._module import Module
from ._request import milliseconds

if TYPE_CHECKING:
    from ._client import Settings

LARGEST_ALIGNMENT = 16


def host_array(value: object, what: str) -> Array:
    try:
        array = read_host_array(value)
    except ARGUMENT_ERRORS as error:
        raise type(error)(f"{what} {error}") from None
    if array is None:
        raise TypeError(f"{what} must be a NumPy array or a buffer, not {type_name(value)}")
    return array


def overlapping_groups(arrays: dict[int, Array]) -> list[tuple[int, int, list[int]]]:
    """Each stretch of host memory that the arrays cover: its start, its end, and their positions."""
    groups: list[tuple[int, int, list[int]]] = []
    for position, array in sorted(arrays.items(), key=lambda item: item[1].address):
        start, end, positions = array.address, array.address + array.size, [position]
        if groups and start < groups[-1][1]:
            start, earlier_end, earlier = groups.pop()
            end, positions = max(end, earlier_end), earlier + positions
        groups.append((start, end, positions))
    return groups


class Executor:
    """A session with the daemon's executor, which holds one CUDA context for all of a user's processes.

    Its work runs in order. With `exclusive`, it gets an executor that no other client shares.
    Threads may share a session. A forked child must make its own.
    """

    __module__ = "kcache"

    def __init__(self, *, exclusive: bool = False, client: Client | None = None) -> None:
        self._session = _native.executor_open(chosen(client)._connected(), exclusive)
        # Freeing waits for all queued work, so a buffer lies here until the session waits anyway.
        self._unused: list[int] = []
        # Only the session's next call hears of a fault. Were that another thread's call, `run` would
        # download its arrays unchanged and return. So every call holds this lock, and `run` throughout.
        self._lock = threading.RLock()
        _executors.add(self)

    def close(self) -> None:
        """Frees the session's arrays. It does not wait, so queued work may be dropped."""
        self._session.close()

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Executor belongs to one process; make another in each process")

    # ---- Memory ----

    def _free_unused(self) -> None:
        with self._lock:
            while self._unused:
                # If Ctrl-C ends this call, the buffer may or may not be free, so it is not tried again.
                _native.executor_free(self._session, self._unused.pop())

    def _allocate(self, size: int) -> int:
        self._free_unused()
        with self._lock:
            return _native.executor_allocate(self._session, size) if size else 0

    def zeros(self, shape: int | Sequence[int], dtype: Any) -> DeviceArray:
        """An array of zeros in the executor's memory. `dtype` is whatever numpy.dtype takes."""
        array = DeviceArray(self, shape, dtype)
        if array.nbytes:
            with self._lock:
                _native.executor_zero(self._session, array.address, array.nbytes)
        return array

    def upload(self, array: Any) -> DeviceArray:
        """A copy of a NumPy array that stays in the executor's memory."""
        array = importlib.import_module("numpy").asanyarray(array, order="C")
        copy = DeviceArray(self, array.shape, array.dtype)
        copy.set(array)
        return copy

    def write_variable(self, module: Module, name: str, value: object) -> None:
        """Copies a NumPy array or a buffer to the start of this session's copy of a variable."""
        array = host_array(value, "the value")
        with self._lock:
            _native.executor_write_variable(self._session, module._handle, name, array.address, array.size)

    def read_variable(self, module: Module, name: str, out: object) -> None:
        """Fills a NumPy array or a buffer from the start of this session's copy of a variable."""
        array = host_array(out, "out")
        if array.is_read_only:
            raise ValueError("out is read-only")
        with self._lock:
            _native.executor_read_variable(self._session, module._handle, name, array.address, array.size)

    # ---- Launching ----

    def synchronize(self) -> None:
        """Waits for all queued work. What kernels have printed goes to sys.stdout."""
        self._wait_and_download([])
        self._free_unused()

    def _wait_and_download(self, copies: list[tuple[int, int, int]]) -> None:
        """Each copy has a host address, the executor's address and a size. A download waits by itself."""
        with self._lock:
            try:
                if not copies:
                    _native.executor_synchronize(self._session)
                for copy in copies:
                    _native.executor_download(self._session, *copy)
            except FaultError:
                self._print_output()
                raise
            self._print_output()

    def _print_output(self) -> None:
        if (text := _native.executor_take_output(self._session)) and sys.stdout is not None:
            sys.stdout.write(text)

    def _read_arrays(self, arguments: Arguments, takes_host_arrays: bool) -> dict[int, Array]:
        """Sets the addresses of the device arrays, and returns the host's arrays that are not empty."""
        on_host = {}
        for position in arguments.array_positions:
            value = arguments.values[position]
            try:
                if isinstance(value, DeviceArray):
                    if value._executor is not self:
                        raise ValueError("belongs to another Executor")
                    arguments.check_array(position, Array(value.address, value._element))
                    arguments.set_address(position, value.address)
                    continue
                array = read_host_array(value)
                if array is None:
                    raise arguments.no_array(position)
                if not takes_host_arrays:
                    raise TypeError("is on the host; use Executor.run, or copy it with Executor.upload")
                arguments.check_array(position, array)
            except ARGUMENT_ERRORS as error:
                raise arguments.located(position, error) from None
            if array.size:
                on_host[position] = array
        return on_host

    def _upload_arrays(
        self, arguments: Arguments, arrays: dict[int, Array], buffers: list[int]
    ) -> dict[int, int]:
        """Arrays that overlap on the host overlap on the GPU too. Returns each array's address there."""
        addresses = {}
        for start, end, positions in overlapping_groups(arrays):
            padding = start % LARGEST_ALIGNMENT if any(arrays[at].address != start for at in positions) else 0
            buffers.append(self._allocate(padding + end - start))
            _native.executor_upload(self._session, buffers[-1] + padding, start, end - start)
            for position in positions:
                addresses[position] = buffers[-1] + padding + arrays[position].address - start
                try:
                    arguments.set_address(position, addresses[position])
                except ValueError as error:
                    raise arguments.located(position, error) from None
        return addresses

    def _queue(self, arguments: Arguments, options: Options) -> None:
        kernel, grid = arguments.kernel, options[0]
        if 0 not in grid:
            packed = bytes(arguments.packed)
            _native.executor_launch(self._session, kernel._module._handle, kernel.symbol, packed, *options)

    def launch(
        self,
        kernel: Kernel,
        *args: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        cluster: int | Sequence[int] | None = None,
        cooperative: bool = False,
        deadline: float | None = None,
    ) -> None:
        """Queues a launch on this session's DeviceArrays, and does not wait."""
        options = launch_options(kernel, grid, block, shared_bytes, cluster, cooperative, deadline)
        arguments = Arguments(kernel, args)
        self._read_arrays(arguments, takes_host_arrays=False)
        with self._lock:
            self._queue(arguments, options)

    def run(
        self,
        kernel: Kernel,
        *args: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        cluster: int | Sequence[int] | None = None,
        cooperative: bool = False,
        deadline: float | None = None,
    ) -> None:
        """Uploads the host's arrays, launches, waits, and downloads those whose parameter is not const.

        `cluster` is in blocks. `cooperative` keeps all blocks resident, so that the grid can synchronize.
        A kernel that runs for more than `deadline` seconds is stopped, with a FaultError.
        """
        options = launch_options(kernel, grid, block, shared_bytes, cluster, cooperative, deadline)
        arguments = Arguments(kernel, args)
        arrays = self._read_arrays(arguments, takes_host_arrays=True)
        buffers: list[int] = []
        written = [(at, array) for at, array in arrays.items() if not arguments.types[at].is_const]
        with self._lock:
            try:
                addresses = self._upload_arrays(arguments, arrays, buffers)
                self._queue(arguments, options)
                self._wait_and_download([(array.address, addresses[at], array.size) for at, array in written])
            finally:
                self._unused += buffers
            self._free_unused()


Options = tuple[tuple[int, ...], tuple[int, ...], int, tuple[int, ...], bool, int]


def launch_options(
    kernel: Kernel,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    shared_bytes: int,
    cluster: int | Sequence[int] | None,
    cooperative: bool,
    deadline: float | None,
) -> Options:
    if not isinstance(kernel, Kernel):
        raise TypeError(f'the first argument must be a kernel, as module["name"] is, not {type_name(kernel)}')
    return (
        sides_of(grid, "grid"),
        sides_of(block, "block"),
        count_of(shared_bytes, "shared_bytes"),
        (0, 0, 0) if cluster is None else sides_of(cluster, "cluster"),
        cooperative,
        milliseconds(deadline, "deadline"),
    )


class DeviceArray:
    """An array in an executor's memory, from Executor.upload or Executor.zeros.

    It has a `shape`, a `dtype`, `nbytes`, and an `address` that the session's kernels can use.
    """

    __module__ = "kcache"
    address = 0

    def __init__(self, executor: Executor, shape: Any, dtype: Any) -> None:
        numpy = importlib.import_module("numpy")
        self.shape: tuple[int, ...] = numpy.broadcast_shapes(shape)
        self.dtype = numpy.dtype(dtype)
        try:
            self._element = element_of_dtype(self.dtype)
        except TypeError as error:
            raise TypeError(f"the array {error}") from None
        self.nbytes: int = math.prod(self.shape) * self.dtype.itemsize
        self._executor = executor
        self.address = executor._allocate(self.nbytes)

    def __del__(self) -> None:
        if self.address:
            self._executor._unused.append(self.address)

    def __repr__(self) -> str:
        return f"<kcache.DeviceArray of {self.dtype}, shape {self.shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray belongs to one process; send what its get() returns")

    def _host_twin(self, value: Any, what: str) -> Array:
        array = host_array(value, what)
        if getattr(value, "shape", None) != self.shape or array.element != self._element:
            raise ValueError(f"{what} must be an array of {self.dtype} with the shape {self.shape}")
        return array

    def set(self, array: Any) -> None:
        """Copies a NumPy array of the same shape and dtype here, after all work queued so far."""
        source = self._host_twin(array, "the array")
        if self.nbytes:
            with self._executor._lock:
                _native.executor_upload(self._executor._session, self.address, source.address, self.nbytes)

    def get(self, out: Any = None) -> Any:
        """Waits for all queued work, and copies the contents to `out` or to a new NumPy array."""
        if out is None:
            out = importlib.import_module("numpy").empty(self.shape, self.dtype)
        target = self._host_twin(out, "out")
        if target.is_read_only:
            raise ValueError("out is read-only")
        self._executor._wait_and_download(
            [(target.address, self.address, self.nbytes)] if self.nbytes else []
        )
        return out


_executors: weakref.WeakSet[Executor] = weakref.WeakSet()
_shared_executors: dict[Settings, Executor] = {}
_shared_lock = threading.Lock()


def reset_after_fork() -> None:
    """The threads that held the locks are gone."""
    global _shared_lock
    _shared_lock = threading.Lock()
    _shared_executors.clear()
    for executor in _executors:
        executor._lock = threading.RLock()


os.register_at_fork(after_in_child=reset_after_fork)


def shared_executor(settings: Settings) -> Executor:
    with _shared_lock:
        executor = _shared_executors.get(settings)
        if executor is None or executor._session.is_closed():
            executor = _shared_executors[settings] = Executor(client=client_with(settings))
        return executor


def default_executor() -> Executor:
    """The session that Kernel.run uses. Each process makes its own at the first use."""
    return shared_executor(DEFAULT_SETTINGS)


def executor_for(settings: Settings, args: tuple[object, ...]) -> Executor:
    """The session that owns the arrays, or else the shared one for the daemon that made the module."""
    for value in args:
        if isinstance(value, DeviceArray):
            return value._executor
    return shared_executor(settings)
