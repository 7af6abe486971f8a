"""Describes all that a kernel can reach, so that equal descriptions mean equal compiles.

Triton's key lacks what a kernel reads from a module, class or object, and has only the `str` of a
constant. Emptying Triton's cache cures that, and must do so still.

A reference such as `settings.tile.rows` is followed for as long as that runs none of the program's
code. The value where it ends may be passed anywhere, so that value is described whole. Each
function below gives the parts of one kind of value, which are then described in turn.
"""

from __future__ import annotations

import builtins
import inspect
import numbers
import re
import sys
import types
from collections import OrderedDict
from typing import Any

from .paths import keyed_path
from .references import references_in

MOST_VALUES = 50_000
PLAIN_TYPES = {bool, int, float, complex, str, bytes, range, type(None), type(...), type(NotImplemented)}
# What these modules' functions return depends only on their arguments, but for IMPURE_BUILTINS.
PURE_MODULES = {"abc", "builtins", "collections", "copy", "dataclasses", "enum", "functools", "itertools"}
PURE_MODULES |= {"math", "operator", "reprlib", "types", "typing", "_collections", "_functools", "_operator"}
IMPURE_BUILTINS = {"__import__", "eval", "exec", "globals", "input", "open"}
# Python's own records in a class, such as __doc__. Methods with such names are still described.
BOOKKEEPING = re.compile(r"_(?!member_map_).*_$|_abc_impl$")
# Where Triton's jit functions, autotuners, constexprs, tuples and bound functions keep their contents.
TRITON_CONTENTS = ("fn", "value", "values", "__self__", "__func__")
# The types written in C that have no state but these attributes.
NATIVE_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    object: (),
    types.SimpleNamespace: (),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    slice: ("start", "stop", "step"),
    types.MethodType: ("__func__", "__self__"),
    types.MemberDescriptorType: ("__name__",),
    types.MethodDescriptorType: ("__name__", "__objclass__"),
    types.WrapperDescriptorType: ("__name__", "__objclass__"),
    types.CodeType: ("co_code", "co_consts", "co_names", "co_varnames", "co_argcount", "co_flags"),
}
ABSENT = "<absent>"


class Indescribable(Exception):
    """The value has state that cannot be read here, or that lies outside the process."""


def is_from_triton(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == "triton"


def is_native(kind: type) -> bool:
    """Whether the class is written in C."""
    immutable_flag, heap_flag = 1 << 8, 1 << 9
    has_native_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return has_native_new or kind.__flags__ & (immutable_flag | heap_flag) != heap_flag


def follow(value: Any, attributes: tuple[str, ...]) -> object:
    for name in attributes:
        if type(value) is types.ModuleType:
            if is_from_triton(value.__name__) or (name not in vars(value) and "__getattr__" in vars(value)):
                break
            value = vars(value).get(name, ABSENT)
            continue
        found = inspect.getattr_static(value, name, ABSENT)
        if found is ABSENT or hasattr(type(found), "__get__"):
            break
        if isinstance(type(value).__getattribute__, types.FunctionType):
            break
        value = found
    return value


def read_cell(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def scope_parts(function: types.FunctionType) -> list[object]:
    """The file of a function, and the values that it gets from outside its own text."""
    parts: list[object] = [keyed_path(function.__code__.co_filename)]
    if is_from_triton(function.__globals__.get("__name__")):
        return [*parts, function.__module__, function.__qualname__, vars(function).get("__wrapped__")]
    parts += [function.__defaults__, function.__kwdefaults__, *map(read_cell, function.__closure__ or ())]
    for reference in references_in(function.__code__):
        value = function.__globals__.get(reference[0], vars(builtins).get(reference[0], ABSENT))
        parts.append(follow(value, reference[1:]))
    return parts


def function_parts(function: types.FunctionType) -> list[object]:
    home = function.__globals__.get("__name__")
    if home in PURE_MODULES:
        return [home, function.__qualname__, *map(read_cell, function.__closure__ or ())]
    if is_from_triton(home):
        return scope_parts(function)
    return [function.__code__, vars(function), *scope_parts(function)]


def native_function_parts(function: types.BuiltinFunctionType) -> list[object]:
    owner = function.__self__
    if owner is not None and not isinstance(owner, types.ModuleType):
        return [function.__name__, owner]
    is_pure = function.__module__ in PURE_MODULES and function.__name__ not in IMPURE_BUILTINS
    if not is_pure and not is_from_triton(function.__module__):
        raise Indescribable
    return [function.__module__, function.__name__]


def is_pure_class(kind: type) -> bool:
    """A class that `make_dataclass` or `exec` has made may name such a module without being in it."""
    return kind.__module__ in PURE_MODULES and (
        is_native(kind) or getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    )


def class_parts(kind: type) -> list[object]:
    if is_pure_class(kind) or is_from_triton(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    if is_native(kind):
        raise Indescribable
    members = {
        name: member
        for name, member in vars(kind).items()
        if not BOOKKEEPING.match(name) or callable(member) or isinstance(member, (classmethod, staticmethod))
    }
    return [kind.__qualname__, type(kind), kind.__bases__, members]


def triton_object_parts(value: Any) -> list[object]:
    state = getattr(value, "__dict__", {})
    if isinstance(state.get("fn"), types.FunctionType) and hasattr(value, "src"):
        # Triton compiles the text, which unlike the bytecode is the same for every Python.
        function = state["fn"]
        return [value.src, function.__code__.co_firstlineno, state.get("noinline"), *scope_parts(function)]
    if contents := [state[name] for name in TRITON_CONTENTS if name in state]:
        return [*contents, getattr(state.get("type"), "fields", None) if "values" in state else None]
    if " at 0x" in repr(value):
        raise Indescribable
    return [repr(value)]


def native_parts(value: Any, base: Any) -> list[object]:
    """The state that `value` has as an instance of `base`, which is written in C."""
    if base in NATIVE_ATTRIBUTES:
        return [getattr(value, name) for name in NATIVE_ATTRIBUTES[base]]
    if base in PLAIN_TYPES:
        return [base.__repr__(value)]
    if base in (tuple, list):
        return list(base.__iter__(value))
    if base in (dict, OrderedDict):
        return [part for item in base.items(value) for part in item]
    if base in (set, frozenset) and all(type(item) in PLAIN_TYPES for item in value):
        return [*sorted(map(repr, value))]
    if base.__name__ == "_tuplegetter":  # a field of a named tuple
        return [value.__reduce__()[1]]
    raise Indescribable


def object_parts(value: Any) -> list[object]:
    kind = type(value)
    parts: list[object] = [kind, *native_parts(value, next(filter(is_native, kind.__mro__)))]
    if kind.__dictoffset__:
        parts.append(object.__getattribute__(value, "__dict__"))
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            slots = [name for name, slot in vars(base).items() if inspect.ismemberdescriptor(slot)]
            parts += [getattr(value, name, ABSENT) for name in slots]
    return parts


def parts_of(value: Any) -> list[object]:
    kind = type(value)
    if kind in (tuple, list, dict):
        return native_parts(value, kind)
    if issubclass(kind, types.ModuleType):
        if not is_from_triton(value.__name__):
            raise Indescribable
        return [value.__name__]
    if kind is types.FunctionType:
        return function_parts(value)
    if kind is types.BuiltinFunctionType:
        return native_function_parts(value)
    if issubclass(kind, type):
        return class_parts(value)
    if is_from_triton(kind.__module__) or any(base.__name__ == "JITFunction" for base in kind.__mro__):
        return triton_object_parts(value)
    if is_native(kind) and issubclass(kind, numbers.Number):  # such as NumPy's
        return [repr(value)]
    return object_parts(value)


def describe(root: object) -> list[str] | None:
    """Gives None if something that can be reached from `root` cannot be described."""
    description: list[str] = []
    # Each value is kept, so that no other gets its id.
    seen: dict[int, tuple[int, object]] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if type(value) in PLAIN_TYPES:
            description.append(repr(value))
        elif id(value) in seen:
            description.append(f"as {seen[id(value)][0]}")
        else:
            if type(value) is not tuple:  # Whether equal tuples are one object is a matter of chance.
                seen[id(value)] = len(description), value
            try:
                parts = parts_of(value)
            except Indescribable:
                return None
            description.append(f"{type(value).__name__} of {len(parts)}")
            pending += parts
            if len(description) + len(pending) > MOST_VALUES:
                return None
    return description
