"""Clients, and the functions that ask a daemon for modules."""

from __future__ import annotations

import atexit
import os

from . import _native
from ._errors import Error, type_name
from ._module import Module
from ._request import contents, items_of, make_request, milliseconds, word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, Literal, Optional, overload

    from typing_extensions import Unpack

    from ._request import Contents, Keywords, Word

    Settings = tuple[Optional[bytes], int, int, Optional[bytes]]


class Client:
    """Connections to one daemon. Pass it as `client=` to use it in place of the default client.

    `socket` is the daemon's; by default it is found, or started, as the `kcache` command does.
    `timeout` limits each call, in seconds. `start=False` never starts a daemon. `repeats=False` asks
    the daemon even for a repeated request. `frozen` names folders in which no header changes.

    Threads may share a client, a forked child may go on using it, and it can be pickled.
    """

    __module__ = "kcache"

    def __init__(
        self,
        socket: Word | None = None,
        *,
        timeout: float | None = None,
        start: bool = True,
        repeats: bool = True,
        frozen: Iterable[Word] | None = None,
    ) -> None:
        folders = None
        if frozen is not None:
            folders = [word(folder, "each of frozen") for folder in items_of(frozen, "frozen")]
            if any(b":" in folder for folder in folders):
                raise ValueError("a frozen folder cannot have a colon in its path")
        self._settings: Settings = (
            None if socket is None else word(socket, "socket"),
            milliseconds(timeout, "timeout"),
            (0 if start else _native.CONNECT_NO_START) | (0 if repeats else _native.CONNECT_NO_REPEATS),
            None if folders is None else b":".join(folders),
        )
        self._handle: _native.Handle | None = None
        self._connected()

    def _connected(self) -> _native.Handle:
        if self._handle is None:
            self._handle = _native.connect(*self._settings)
        return self._handle

    def close(self) -> None:
        """Disconnects, once the calls under way have ended. Modules and executors stay usable."""
        if self._handle is not None:
            self._handle.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        return client_with, (self._settings,)


DEFAULT_SETTINGS: Settings = (None, 0, 0, None)
_shared_clients: dict[Settings, Client] = {}
# Disconnecting reports the last repeated requests to the daemon, which counts them as hits.
atexit.register(_shared_clients.clear)


def client_with(settings: Settings) -> Client:
    """This process's shared client with these settings. It connects at its first use."""
    client = _shared_clients.get(settings)
    if client is None or (client._handle is not None and client._handle.is_closed()):
        client = _shared_clients[settings] = Client.__new__(Client)
        client._settings, client._handle = settings, None
    return client


def chosen(client: Client | None) -> Client:
    if client is None:
        return client_with(DEFAULT_SETTINGS)
    if not isinstance(client, Client):
        raise TypeError(f"client must be a kcache.Client, not {type_name(client)}")
    return client


def compile(
    source: Contents | None = None, *, client: Client | None = None, **keywords: Unpack[Keywords]
) -> Module:
    """Gives what a fresh compile would give now, from the cache if it can.

    source     CUDA C++ as a str or bytes, or a pathlib.Path. It may be left out if there are links.
    arch       Such as "sm_90" or "compute_90". The default is the daemon's GPU.
    options    A list, such as ["-DN=4", "-Iinclude"].
    name       The program's name in logs; quoted includes are sought beside it. A Path's own, by default.
    headers    Maps a name for #include to its text.
    kernels    Names that the module must have. A template's instance exists only if it is named here.
    links      Paths, bytes, or pairs of a name and contents, to link with the source.
    any_names  Identifiers whose spelling is arbitrary, and so is not part of the key.
    compiler   "nvrtc", "nvcc", or "auto" (the default): nvcc for what only nvcc compiles.
    raw        Gives NVRTC the request exactly as it is.
    explain    On a miss, has Module.explanation say why.
    """
    request, client = make_request(source, keywords), chosen(client)
    return Module(_native.compile(client._connected(), request), client._settings, request)


if TYPE_CHECKING:

    @overload
    def compile_many(
        sources: Iterable[Contents | Mapping[str, Any]],
        *,
        return_exceptions: Literal[False] = False,
        client: Client | None = None,
        **keywords: Unpack[Keywords],
    ) -> list[Module]: ...

    @overload
    def compile_many(
        sources: Iterable[Contents | Mapping[str, Any]],
        *,
        return_exceptions: bool,
        client: Client | None = None,
        **keywords: Unpack[Keywords],
    ) -> list[Module | Error]: ...


def compile_many(
    sources: Iterable[Contents | Mapping[str, Any]],
    *,
    return_exceptions: bool = False,
    client: Client | None = None,
    **keywords: Unpack[Keywords],
) -> list[Any]:
    """Compiles side by side, and gives the modules in order.

    Each item is a source, or a dict of `compile`'s arguments, which replace those in `keywords`.
    The first failure is raised once all have ended. With `return_exceptions`, the list has each
    failure's exception in place of its module.
    """
    # An iterator among the keywords must serve every request.
    given: Mapping[str, Any] = keywords
    shared = {key: [*value] if hasattr(value, "__next__") else value for key, value in given.items()}
    requests = []
    for item in items_of(sources, "sources"):
        own: Any = {**shared, **item} if hasattr(item, "keys") else {**shared, "source": item}
        requests.append(make_request(own.pop("source", None), own))
    client = chosen(client)
    outcomes: list[Module | Error] = []
    for request, outcome in zip(requests, _native.compile_many(client._connected(), tuple(requests))):
        if isinstance(outcome, Error) and not return_exceptions:
            raise outcome
        outcomes.append(outcome if isinstance(outcome, Error) else Module(outcome, client._settings, request))
    return outcomes


def open_module(id: str, *, client: Client | None = None) -> Module:
    """Fetches a module that this user has compiled before, by its `id`."""
    client = chosen(client)
    return Module(_native.open_module(client._connected(), word(id, "id").decode()), client._settings)


def import_image(image: Contents, *, client: Client | None = None) -> Module:
    """Makes a module of a cubin or of PTX that was compiled elsewhere."""
    name = word(image, "the path") if isinstance(image, os.PathLike) else b"image"
    client, pair = chosen(client), (name, contents(image, "the image"))
    return Module(_native.import_image(client._connected(), pair), client._settings)
