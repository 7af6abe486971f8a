"""The daemon's state, and its stored entries, as data."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from . import _native
from ._client import Client, chosen
from ._request import word


class Entry(NamedTuple):
    """A stored result, as `kcache list` shows it."""

    id: str  # of a module, for open_module
    kind: str  # "module", "keyed", "nvcc", "ptxas" or "host compiler"
    name: str  # of the program or the key
    arch: str
    kernel: str  # the first kernel's name, or ""
    kernel_count: int
    bytes: int  # in the store, compressed
    hits: int
    compile_seconds: float
    saved_seconds: float  # by all hits
    created: float  # as time.time() counts, as is `used`
    used: float
    is_pinned: bool
    is_error: bool  # a compile error, which has no module
    users: list[int]  # the ids of those who have it


def status(*, client: Client | None = None) -> dict[str, Any]:
    """The daemon's state, as `kcache status --json` prints it."""
    state: dict[str, Any] = json.loads(_native.status(chosen(client)._connected()))
    return state


def entries(
    name: str | None = None, *, limit: int | None = None, client: Client | None = None
) -> list[Entry]:
    """This user's entries, the most recently used first. `name` is a glob for a name or a first kernel."""
    if limit is not None and limit < 0:
        raise ValueError(f"limit must be None or at least 0, not {limit}")
    glob = None if name is None else word(name, "name")
    rows = [] if limit == 0 else _native.list_entries(chosen(client)._connected(), glob, limit or 0)
    return [Entry(*row) for row in rows]
