"""Compile CUDA kernels once per machine, and launch them.

saxpy = kcache.compile(source)["saxpy"]
saxpy(2.0, x, y, n, grid=4, block=256)      # CuPy arrays, PyTorch tensors and the like
saxpy.run(2.0, x, y, n, grid=4, block=256)  # NumPy arrays, with no CUDA in this process
"""

from __future__ import annotations

from ._client import Client, compile, compile_many, import_image, open_module
from ._errors import CompileError, Error, FaultError, NotFoundError
from ._module import Module
from ._native import VERSION

TYPE_CHECKING = False  # Importing typing would take longer than importing all of this package.
if TYPE_CHECKING:
    from ._executor import DeviceArray, Executor, default_executor
    from ._kernel import Kernel, Param
    from ._keyed import cached, get_or_make
    from ._status import Entry, entries, status
else:
    # A program that only compiles does not wait for these imports.
    _LAZY_NAMES = {
        "DeviceArray": "_executor",
        "Executor": "_executor",
        "default_executor": "_executor",
        "Kernel": "_kernel",
        "Param": "_kernel",
        "cached": "_keyed",
        "get_or_make": "_keyed",
        "Entry": "_status",
        "entries": "_status",
        "status": "_status",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module 'kcache' has no attribute {name!r}")
        globals()[name] = value = getattr(__import__(_LAZY_NAMES[name], globals(), level=1), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__ = VERSION
__all__ = [
    "Client",
    "CompileError",
    "DeviceArray",
    "Entry",
    "Error",
    "Executor",
    "FaultError",
    "Kernel",
    "Module",
    "NotFoundError",
    "Param",
    "cached",
    "compile",
    "compile_many",
    "default_executor",
    "entries",
    "get_or_make",
    "import_image",
    "open_module",
    "status",
]
