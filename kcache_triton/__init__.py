"""A cache manager for Triton that shares compiles through kcache.

Triton fails if it cannot import the class that TRITON_CACHE_MANAGER names, and a program's children
inherit that variable whether or not they can find this package. So the variable names Triton's own
class, which is always there. In a process that loads Triton, the drop-in (client/dropin/triton.c)
runs this file, and `start` puts a subclass under that name.

This file runs in the middle of other imports, so it imports only what Python has loaded by then.
The rest of the package is imported when Triton's own cache first misses.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

    from .sharing import Job

TRITON_MODULE = "triton.runtime.cache"
# TRITON_MANAGER in proto/dropin.h.
MANAGER_SETTING = TRITON_MODULE + ":FileCacheManager"

__path__ = [os.path.dirname(__file__)]
# Of the drop-in's struct triton_calls.
calls_address = 0


def make_manager(file_manager: Any) -> type:
    class KcacheManager(file_manager):  # type: ignore[misc]
        """Triton's cache folder, with kcache behind it."""

        _job: Job | None = None

        def _ask_kcache(self, filename: str, caller: FrameType) -> bool:
            """Returns true if the files are in the folder now."""
            # A manager of the user's may inherit from this class, or use it for its files.
            if type(self) is not KcacheManager or os.environ.get("TRITON_CACHE_MANAGER") != MANAGER_SETTING:
                return False
            try:
                from .sharing import Job
            except (ImportError, OSError):  # This Python has no ctypes, or kcache has been removed.
                return False
            self._job = Job(self, filename)
            return self._job.fetch(caller)

        def get_group(self, filename: str) -> Any:
            group = super().get_group(filename)
            if (not group or filename not in group) and self._ask_kcache(filename, sys._getframe(1)):
                return super().get_group(filename)
            return group

        def get_file(self, filename: str) -> Any:
            path = super().get_file(filename)
            if path is None and self._ask_kcache(filename, sys._getframe(1)):
                return super().get_file(filename)
            return path

        def put(self, data: object, filename: str, binary: bool = True) -> Any:
            path = super().put(data, filename, binary)
            if self._job:
                self._job.file_written(filename, path)
            return path

        def put_group(self, filename: str, group: dict[str, str]) -> Any:
            path = super().put_group(filename, group)
            if self._job:
                self._job.group_written(filename, group)
            return path

    return KcacheManager


class ReadOnlyLoader(SourceFileLoader):
    """Leaves no bytecode in kcache's folder, where no package manager would remove it."""

    def set_data(self, *arguments: object, **options: object) -> None:
        pass


class Finder:
    """Finds this package's modules. It also installs the manager, at the first import of any module
    after Triton has defined its own."""

    is_installed = False

    def install_if_ready(self) -> None:
        module: Any = sys.modules.get(TRITON_MODULE)
        # Triton defines this function after its classes.
        if hasattr(module, "get_cache_manager") and hasattr(module, "FileCacheManager"):
            self.is_installed = True
            module.FileCacheManager = make_manager(module.FileCacheManager)

    def find_spec(self, name: str, path: object, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.is_installed:
            self.install_if_ready()
        package, _, module = name.partition(".")
        if package != __name__:
            return None
        file = os.path.join(__path__[0], module + ".py")
        return ModuleSpec(name, ReadOnlyLoader(name, file), origin=file) if os.path.isfile(file) else None


def start(address: int) -> None:
    global calls_address
    calls_address = address
    finder = Finder()
    finder.install_if_ready()
    sys.meta_path.insert(0, finder)
