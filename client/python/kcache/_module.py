"""A module: what one compile gave, and its instances in this process's CUDA contexts."""

from __future__ import annotations

from . import _native
from ._errors import NotFoundError, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._client import Settings
    from ._driver import Context
    from ._kernel import Kernel, Variable
    from ._request import Request

# The modules that are loaded in some context, by id and any-names. Each stays until `unload`, since
# a queued launch or a captured graph may need it. A repeated request finds its kernels ready here.
_loaded: dict[tuple[str, tuple[bytes, ...]], list[Module]] = {}


class Module:
    """The outputs, the log and the kernels of one compile. `module["name"]` is a kernel.

    id               32 hex digits, for `open_module` and the `kcache` command
    arch             Such as "sm_90"
    origin           "compiled", "joined" (a compile under way), "memory", "disk" or "remote"
    compile_seconds  How long the compile took, whenever that was
    """

    __module__ = "kcache"

    def __init__(self, handle: _native.Handle, settings: Settings, request: Request | None = None) -> None:
        self.id, self.arch, self.origin, self.compile_seconds = _native.module_summary(handle)
        self._start(handle, settings, request)

    def _start(self, handle: _native.Handle | None, settings: Settings, request: Request | None) -> None:
        self._fetched, self._settings, self._request = handle, settings, request
        self._any_names = request[7] if request else ()
        self._kernels: dict[tuple[str, str | None], Kernel] = {}
        self._instances: dict[Context, _native.Handle] = {}
        self._compiled_types: dict[str, str] | None = None

    def __repr__(self) -> str:
        return f"<kcache.Module {self.id} for {self.arch}, {self.origin}>"

    # ---- Crossing to another process ----

    def __getstate__(self) -> tuple[object, ...]:
        return self.id, self.arch, self.origin, self.compile_seconds, self._settings, self._request

    def __setstate__(self, state: tuple[str, str, str, float, Settings, Request | None]) -> None:
        # The daemon is asked later, because a pool hangs if unpickling raises.
        self.id, self.arch, self.origin, self.compile_seconds, settings, request = state
        self._start(None, settings, request)

    def __kcache_key__(self) -> object:
        return self.id, self._any_names

    @property
    def _handle(self) -> _native.Handle:
        if self._fetched is None:
            self._fetched = self._fetch()
        return self._fetched

    def _client(self) -> _native.Handle:
        from ._client import client_with

        return client_with(self._settings)._connected()

    def _fetch(self) -> _native.Handle:
        """An id alone gives neither the request's any-names, nor a module that was evicted."""
        try:
            if not self._any_names:
                return _native.open_module(self._client(), self.id)
        except NotFoundError:
            if self._request is None:
                raise
        assert self._request is not None
        handle = _native.compile(self._client(), self._request)
        if _native.module_summary(handle)[0] != self.id:
            problem = (
                "cannot be fetched, and its request now gives another module; compile it in this process"
            )
            raise NotFoundError("not_found", f"the pickled module {self.id} {problem}")
        return handle

    # ---- Outputs ----

    @property
    def image(self) -> bytes | None:
        """What is loaded, a cubin or PTX; failing those, LTO-IR or Tile IR."""
        return _native.module_output(self._handle, _native.OUTPUT_IMAGE)

    @property
    def cubin(self) -> bytes | None:
        return _native.module_output(self._handle, _native.OUTPUT_CUBIN)

    @property
    def ptx(self) -> str | None:
        ptx = _native.module_output(self._handle, _native.OUTPUT_PTX)
        return None if ptx is None else ptx.decode("utf-8", "surrogateescape")

    @property
    def ltoir(self) -> bytes | None:
        return _native.module_output(self._handle, _native.OUTPUT_LTOIR)

    @property
    def tileir(self) -> bytes | None:
        return _native.module_output(self._handle, _native.OUTPUT_TILEIR)

    @property
    def log(self) -> str:
        return _native.module_log_and_explanation(self._handle)[0]

    @property
    def explanation(self) -> str:
        """Why the request was not a hit, if it had `explain=True`."""
        return _native.module_log_and_explanation(self._handle)[1]

    @property
    def options(self) -> list[str]:
        """The options as the compiler got them."""
        return _native.module_options(self._handle)

    @property
    def headers(self) -> list[str]:
        """The headers that the compile read."""
        return _native.module_headers(self._handle)

    @property
    def undefined(self) -> list[str]:
        """The symbols that only a link can supply."""
        return _native.module_undefined(self._handle)

    @property
    def variables(self) -> dict[str, int]:
        """The size in bytes of each __device__, __constant__ and __managed__ variable."""
        return {name: size for name, _, size in _native.module_variables(self._handle)}

    def lowered_name(self, expression: str) -> str | None:
        """The symbol for one of the request's `kernels`."""
        return _native.module_lowered_name(self._handle, expression)

    # ---- Kernels ----

    @property
    def kernels(self) -> list[Kernel]:
        return [self.kernel(row[1]) for row in _native.module_kernels(self._handle)]

    def kernel(self, name: str, types: str | None = None) -> Kernel:
        """Finds a kernel by its name, signature or symbol.

        `types`, such as "float, const float *, int", gives its parameters' types where kcache cannot
        know them, or replaces those that it knows.
        """
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name must be a str, not {type_name(name)}; Module.kernels lists all")
        if types is not None and not isinstance(types, str):
            raise TypeError(f'types must be one str, such as "float, int *", not {type_name(types)}')
        owner = self._owner()
        kernel = owner._kernels.get((name, types))
        if kernel is None:
            from ._kernel import Kernel

            row = _native.module_find_kernel(self._handle, name)
            kernel = owner._kernels.get((row[1], types)) or Kernel(owner, row, types)
            owner._kernels[name, types] = owner._kernels[row[1], types] = kernel
        return kernel

    def __getitem__(self, name: str) -> Kernel:
        return self.kernel(name)

    def __contains__(self, name: str) -> bool:
        try:
            self.kernel(name)
        except NotFoundError:
            return False
        return True

    # ---- Instances in the caller's contexts ----

    def _owner(self) -> Module:
        """The equal module that is loaded already, or else this one."""
        for other in _loaded.get((self.id, self._any_names), ()):
            # A compile after an eviction has the same id, but may differ, as in __TIME__.
            if other is self or _native.modules_have_same_image(self._handle, other._handle):
                if other._request is None:
                    other._request, other._compiled_types = self._request, None
                return other
        return self

    def _instance(self, context: Context) -> _native.Handle:
        """`context` must be current."""
        owner = self._owner()
        instance = owner._instances.get(context)
        if instance is None:
            loaded = _native.load(owner._handle)
            owners = _loaded.setdefault((self.id, self._any_names), [])
            owner = owner._owner()  # Another thread may have loaded an equal module meanwhile.
            if owner not in owners:
                owners.append(owner)
            instance = owner._instances.setdefault(context, loaded)
            if instance is not loaded:
                loaded.close()
        return instance

    def variable(self, name: str, dtype: object = "uint8") -> Variable:
        """A variable of the current context's instance, as an object with __cuda_array_interface__."""
        from ._driver import OnDevice
        from ._kernel import Variable

        with OnDevice(None) as context:
            return Variable(name, *_native.instance_find_variable(self._instance(context), name), dtype)

    def unload(self) -> None:
        """Waits for each context that has the module, and frees it there. A later launch loads it anew."""
        owner = self._owner()
        if not owner._instances:
            return
        from ._driver import unload_from

        for context in list(owner._instances):
            if (instance := owner._instances.pop(context, None)) is not None:
                unload_from(context, instance)
        key = self.id, self._any_names
        _loaded[key] = [other for other in _loaded.get(key, ()) if other._instances]
        if not _loaded[key]:
            del _loaded[key]
