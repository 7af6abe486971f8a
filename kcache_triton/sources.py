"""What a kernel's source adds to its key: where its file is, and the values that it refers to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .keyed import root_of

# Inductor names a file by a hash of its text, which has the GPU's index, and so differs by rank.
INDUCTOR_FILE = re.compile(r"/[a-z0-9]{2}/c[a-z0-9]{51}\.py$")
ADDRESS = re.compile(r" at 0x[0-9a-f]+")
PLAIN_TYPES = (bool, int, float, str, type(None))


def keyed_path(path: str) -> str:
    """The path of a source file, without the parts that differ between one job and the next.

    A kernel has its file's path in its line tables, and in the messages of its assertions.
    """
    if os.environ.get("KCACHE_EXACT_PATHS"):
        return path
    if INDUCTOR_FILE.search(path):
        return "<inductor>"
    folder = os.path.dirname(path)
    root = root_of(folder)
    # A file in a temporary folder often has a random name too.
    return "<temporary>" if root and root == folder and not root.endswith("-packages") else path[len(root) :]


def names_in(code: CodeType) -> set[str]:
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def is_from_triton(module_name: str) -> bool:
    return module_name.partition(".")[0] == "triton"


def describe_function(function: FunctionType, seen: set[object]) -> Iterator[str]:
    """Yields the files and the constants of a function, and of the functions that it calls.

    Triton's key lacks the constants that a kernel reads as attributes of a module or class, and in
    older releases all global constants. Emptying Triton's cache cures that, and must do so still.
    """
    if function in seen:
        return
    seen.add(function)
    yield keyed_path(function.__code__.co_filename)
    if is_from_triton(function.__module__ or ""):
        return
    names = sorted(names_in(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in (*values, function.__defaults__):
        yield from describe_value(value, function, names, seen)


def describe_value(value: Any, user: FunctionType, names: list[str], seen: set[object]) -> Iterator[str]:
    """`names` are those in the code of `user`, any of which may be an attribute that it reads."""
    inner: list[object] = []
    if isinstance(value, PLAIN_TYPES):
        yield repr(value)
    elif isinstance(value, (tuple, list)):
        yield f"{len(value)} items"
        inner = list(value)
    elif isinstance(value, (ModuleType, type)):
        home = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if not is_from_triton(home) and (user, id(value)) not in seen:
            seen.add((user, id(value)))
            holders = value.__mro__ if isinstance(value, type) else (value,)
            inner = [vars(holder)[name] for holder in holders for name in names if name in vars(holder)]
    elif any(is_from_triton(kind.__module__) for kind in type(value).__mro__):
        if isinstance(getattr(value, "fn", None), FunctionType):
            yield from describe_function(value.fn, seen)
        elif type(value).__name__ != "constexpr":
            yield ADDRESS.sub("", repr(value))
        elif isinstance(getattr(value.value, "fn", None), FunctionType):
            inner = [value.value]
        else:
            yield repr(value.value)
    for item in inner:
        yield from describe_value(item, user, names, seen)


def describe_source(source: Any) -> list[str]:
    """`source` is Triton's ASTSource or IRSource."""
    if hasattr(source, "fn"):
        return list(describe_function(source.fn.fn, set()))
    return [source.ext, keyed_path(os.path.abspath(source.path))]
