"""Keyed results: one run of any code generator for all processes that need its result."""

from __future__ import annotations

import functools
import inspect
import json
import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast, overload

from . import _native
from ._client import Client, chosen
from ._errors import Error, a_type, type_name
from ._keys import key_of
from ._request import word, words

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}
LONGEST_NAME = 255

# ---- A result is a blob of JSON, and a further blob for each bytes object in it. ----


def to_json(value: Any, blobs: list[bytes]) -> object:
    """Takes only the types that a hit can give back exactly, so that a hit and a miss are alike."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is bytes:
        blobs.append(value)
        return {"bytes": len(blobs)}
    if kind in (list, tuple, dict):
        return {kind.__name__: [to_json(part, blobs) for part in (value.items() if kind is dict else value)]}
    wanted = "bytes, str, int, float, bool and None, and lists, tuples and dicts of them"
    raise TypeError(f"a keyed result cannot hold {a_type(value)}; it can hold {wanted}")


def encode(value: object) -> tuple[tuple[str, bytes], ...]:
    blobs: list[bytes] = []
    text = json.dumps(to_json(value, blobs), ensure_ascii=False).encode("utf-8", "surrogatepass")
    return ("result.json", text), *((f"bytes-{number}", blob) for number, blob in enumerate(blobs, 1))


def decode(blobs: list[bytes]) -> Any:
    def from_json(tagged: dict[str, Any]) -> object:
        ((tag, parts),) = tagged.items()
        return blobs[parts] if tag == "bytes" else CONTAINERS[tag](parts)

    return json.loads(blobs[0], object_hook=from_json)


# ---- Looking up ----


@functools.cache
def warn_once(problem: str) -> None:
    # A filter could turn one of the `warnings` module's into an exception, and so fail the job.
    logging.getLogger("kcache").warning("kcache: a result is made without the cache: %s", problem)


def label(text: str | None, what: str) -> str | None:
    return None if text is None else word(text, what)[:LONGEST_NAME].decode("utf-8", "ignore")


def look_up_or_make(
    key: bytes, make: Callable[[], Result], name: str | None, arch: str | None, client: Client | None
) -> Result:
    lease = None
    try:
        try:
            found = _native.look_up(
                chosen(client)._connected(), key, label(name, "name"), label(arch, "arch")
            )
        except Error as error:
            warn_once(error.message)
        else:
            if isinstance(found, list):
                return cast(Result, decode(found))
            lease = found
        value = make()
        blobs = encode(value)
        try:
            if lease is not None:
                _native.put(lease, blobs)
        except Error as error:
            warn_once(error.message)
        return value
    finally:
        # A traceback may keep this frame for long, and the next waiter needs the lease now.
        if lease is not None:
            lease.close()


def get_or_make(
    key: object,
    make: Callable[[], Result],
    *,
    name: str | None = None,
    arch: str | None = None,
    client: Client | None = None,
) -> Result:
    """Gives the stored result for `key`. If there is none, one caller runs `make` while the rest wait.

    The key must hold all that decides the result, with the generator's name and version. `name` and
    `arch` are what `kcache list` shows, and are part of the key. If the cache fails, `make` just runs.
    """
    if not callable(make):
        raise TypeError(f"make must be a function that takes no arguments, not {type_name(make)}")
    return look_up_or_make(key_of([("key", key), ("name", name), ("arch", arch)]), make, name, arch, client)


@overload
def cached(function: Function, /) -> Function: ...


@overload
def cached(
    *, version: object = None, ignore: Iterable[str] = (), client: Client | None = None
) -> Callable[[Function], Function]: ...


def cached(
    function: Callable[..., Any] | None = None,
    /,
    *,
    version: object = None,
    ignore: Iterable[str] = (),
    client: Client | None = None,
) -> Any:
    """A decorator by which a function runs once for all processes that call it with equal arguments.

    The key covers the arguments, the function's code, and the globals, functions and classes that it
    uses. It does not cover files, environment variables or other programs: put those in `version`.
    `ignore` names arguments and globals that do not affect the result.
    """
    ignored = frozenset(name.decode() for name in words(ignore, "ignore"))
    if function is None:
        return functools.partial(cached, version=version, ignore=sorted(ignored), client=client)
    if not callable(function) or not hasattr(function, "__qualname__"):
        raise TypeError(f"cached takes a function, not {type_name(function)}; its options are keywords")
    signature, name = inspect.signature(function, follow_wrapped=False), function.__qualname__
    cure = ". If the result does not depend on it, name it in @kcache.cached(ignore=[...])"

    @functools.wraps(function)
    def wrapper(*args: object, **keywords: object) -> object:
        arguments = signature.bind(*args, **keywords)
        arguments.apply_defaults()
        keyed = [item for item in arguments.arguments.items() if item[0] not in ignored]
        key = key_of([(name, wrapper), *keyed], cure)
        return look_up_or_make(key, lambda: function(*args, **keywords), name, None, client)

    parameters = ignored.intersection(inspect.signature(function).parameters)
    vars(wrapper)["_kcache_generator"] = function, version, parameters, ignored - parameters
    return wrapper
