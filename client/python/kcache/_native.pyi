"""The extension, whose source is in client/python/native. Each function wraps one of kcache.h."""

from collections.abc import Callable, Sequence
from typing import Any, Final, final

from typing_extensions import TypeAlias

from ._errors import Error
from ._request import Request

_Sides: TypeAlias = tuple[int, ...]
# Name, symbol, signature, each parameter's offset and size, max_threads, registers, shared and local bytes.
_KernelRow: TypeAlias = tuple[str, str, str, list[tuple[int, int]], int, int, int, int]

VERSION: Final[str]
CONNECT_NO_START: Final[int]
CONNECT_NO_REPEATS: Final[int]
REQUEST_RAW: Final[int]
REQUEST_EXPLAIN: Final[int]
REQUEST_NVCC: Final[int]
REQUEST_AUTO: Final[int]
OUTPUT_IMAGE: Final[int]
OUTPUT_CUBIN: Final[int]
OUTPUT_PTX: Final[int]
OUTPUT_LTOIR: Final[int]
OUTPUT_TILEIR: Final[int]

@final
class Handle:
    """Owns a client, a module, a lease, an instance or an executor's session."""

    def close(self) -> None: ...
    def is_closed(self) -> bool: ...

class Launcher:
    """A call that the fast path cannot serve goes to the subclass's `_launch`."""

    def __call__(
        self,
        *args: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        stream: object = None,
    ) -> None: ...
    def _set_parameters(
        self, parameters: tuple[tuple[str, int, int, int, bool, set[object]], ...], /
    ) -> None:
        """Each has its kind, offset, size, alignment, constness and accepted types.

        Only the first call counts."""

    def _bind_context(self, context_id: int, device: int, instance: Handle, symbol: str, /) -> int:
        """Returns the CUfunction."""

def connect(socket: bytes | None, timeout_ms: int, flags: int, frozen: bytes | None, /) -> Handle: ...
def status(client: Handle, /) -> str: ...
def list_entries(client: Handle, name: bytes | None, limit: int, /) -> list[tuple[Any, ...]]: ...
def compile(client: Handle, request: Request, /) -> Handle: ...
def compile_many(client: Handle, requests: tuple[Request, ...], /) -> list[Handle | Error]: ...
def open_module(client: Handle, id: str, /) -> Handle: ...
def import_image(client: Handle, name_and_image: tuple[bytes, bytes], /) -> Handle: ...
def module_summary(module: Handle, /) -> tuple[str, str, str, float]:
    """The id, the arch, the origin and the compile's seconds."""

def module_output(module: Handle, output: int, /) -> bytes | None: ...
def modules_have_same_image(first: Handle, second: Handle, /) -> bool: ...
def module_log_and_explanation(module: Handle, /) -> tuple[str, str]: ...
def module_options(module: Handle, /) -> list[str]: ...
def module_headers(module: Handle, /) -> list[str]: ...
def module_undefined(module: Handle, /) -> list[str]: ...
def module_variables(module: Handle, /) -> list[tuple[str, str, int]]:
    """Each one's name, symbol and size."""

def module_lowered_name(module: Handle, expression: str, /) -> str | None: ...
def module_kernels(module: Handle, /) -> list[_KernelRow]: ...
def module_find_kernel(module: Handle, name: str, /) -> _KernelRow: ...
def look_up(client: Handle, key: bytes, name: str | None, arch: str | None, /) -> list[bytes] | Handle:
    """The result's blobs, or a lease."""

def put(lease: Handle, blobs: tuple[tuple[str, bytes], ...], /) -> None: ...
def load(module: Handle, /) -> Handle: ...
def instance_find_variable(instance: Handle, name: str, /) -> tuple[int, int]:
    """The address and the size."""

def instance_launch(
    instance: Handle, symbol: str, args: bytes, grid: _Sides, block: _Sides, shared_bytes: int, stream: int, /
) -> None: ...
def register_framework(
    name: str,
    array_type: type,
    second_array_type: type,
    stream_type: type,
    stream_attribute: str,
    current_stream: Callable[[int], Any],
    is_grad_enabled: Callable[[], bool] | None,
    /,
) -> None: ...
def read_dlpack(capsule: object, /) -> tuple[int, tuple[int, int, int], list[int], list[int], bool]:
    """The address; the type's code, bits and lanes; the shape; the strides; and whether it is read-only."""

def executor_open(client: Handle, is_exclusive: bool, /) -> Handle: ...
def executor_allocate(session: Handle, size: int, /) -> int: ...
def executor_free(session: Handle, address: int, /) -> None: ...
def executor_upload(session: Handle, to: int, host_address: int, size: int, /) -> None: ...
def executor_download(session: Handle, host_address: int, address: int, size: int, /) -> None: ...
def executor_zero(session: Handle, address: int, size: int, /) -> None: ...
def executor_write_variable(
    session: Handle, module: Handle, name: str, host_address: int, size: int, /
) -> None: ...
def executor_read_variable(
    session: Handle, module: Handle, name: str, host_address: int, size: int, /
) -> None: ...
def executor_launch(
    session: Handle,
    module: Handle,
    symbol: str,
    args: bytes,
    grid: _Sides,
    block: _Sides,
    shared_bytes: int,
    cluster: _Sides,
    is_cooperative: bool,
    deadline_ms: int,
    /,
) -> None: ...
def executor_synchronize(session: Handle, /) -> None: ...
def executor_take_output(session: Handle, /) -> str: ...
