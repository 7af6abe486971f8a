"""Makes the key of a keyed result from Python values, so that equal keys mean equal work.

A value is written as its type and its parts. An object's parts are those that it would give to
pickle, though nothing is pickled. The program's own functions, classes and modules are written out
with all that they refer to. Those of a library, which is Python itself or an installed package, are
written as their names and the library's version. No path, address or hash seed gets into a key.
"""

from __future__ import annotations

import builtins
import copyreg
import enum
import functools
import hashlib
import logging
import os
import re
import sys
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import _native
from ._errors import a_type
from ._references import references_in

PLAIN_TYPES = {bool, float, complex, range, type(None), type(...), type(NotImplemented)}
# These show in a key as their type alone, since no result depends on their state.
STATELESS_TYPES = (logging.Logger, types.GetSetDescriptorType, types.MemberDescriptorType)
WRAPPER_PARTS: dict[type, tuple[str, ...]] = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("dispatcher",),
    typing.TypeVar: ("__name__", "__bound__", "__constraints__"),
    type(functools.cache(len)): ("__wrapped__",),
    types.MethodType: ("__func__", "__self__"),
}
SINGLE_DISPATCH_CODE = typing.cast(Any, functools.singledispatch(len)).__code__
CODE_PARTS = ["code", "consts", "names", "varnames", "freevars", "cellvars", "flags", "exceptiontable"]
CODE_PARTS += ["name", "argcount", "posonlyargcount", "kwonlyargcount"]
# Python's own records in a class or a module. They hold paths, line numbers and caches.
BOOKKEEPING = re.compile(
    r"__(module|name|qualname|package|file|cached|path|spec|loader|builtins|warningregistry|dict|weakref"
    r"|firstlineno|static_attributes|classdictcell|slotnames|abstractmethods|parameters"
    r"|type_params|dataclass_\w+|\w*annotat\w*|\w*protocol\w*)__$"
    r"|_(abc_impl|value2member_map_|\w*hashable_values_\w*)$"
)
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
IMMUTABLE_TYPE_FLAG, HEAP_TYPE_FLAG, NESTED_CODE_FLAG = 1 << 8, 1 << 9, 1 << 4
# Code that uses one of these may read any of its module's globals.
WAYS_TO_ANY_GLOBAL = {("globals",), ("eval",), ("exec",), ("sys", "modules")}
ABSENT = "<absent>"
Names = frozenset[str]


class Unkeyable(Exception):
    """The text says what the value is, and why it has no key. `trail` is the way to it, from its end."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.trail: list[str] = []


@functools.cache
def digest_of_files(*places: str) -> str:
    digest = hashlib.sha256()
    for place in map(Path, places):
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if file.is_file() and file.suffix != ".pyc":
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


@functools.cache
def files_installed_from_source(site: str) -> list[str]:
    """The names and hashes that pip recorded for what it built from a folder or a URL. Such a
    package's code changes while its version does not."""
    records = [note.with_name("RECORD") for note in Path(site).glob("*.dist-info/direct_url.json")]
    lines = [
        line for record in records if record.is_file() for line in record.read_text("utf-8").splitlines()
    ]
    return sorted(line for line in lines if ".pyc," not in line)


@functools.cache
def installed_version(package: types.ModuleType, site: str, file: str) -> str:
    version = getattr(package, "__version__", None)
    place = os.path.dirname(file) if hasattr(package, "__path__") else file
    if not isinstance(version, str):
        return digest_of_files(place)
    prefix = os.path.relpath(place, site) + ("," if place == file else "/")
    recorded = [line for line in files_installed_from_source(site) if line.startswith(prefix)]
    return f"{version} {hashlib.sha256(' '.join(recorded).encode()).hexdigest()}"


def library_version(module_name: object) -> str | None:
    """None for a module of the program's own, as one that is installed in editable mode is."""
    parts = str(module_name).split(".")
    if parts[0] in sys.builtin_module_names:
        return "python"
    if parts[0] in ("__main__", "__mp_main__", "kcache"):
        return _native.VERSION if parts[0] == "kcache" else None
    # A namespace package, such as `cuda`, has no file, and holds the packages of several libraries.
    for count in range(1, len(parts) + 1):
        package = sys.modules.get(".".join(parts[:count]))
        if package is not None and (file := getattr(package, "__dict__", {}).get("__file__")):
            if site := re.match(r".*/(site|dist)-packages/", file):
                return installed_version(package, site[0], file)
            return "python" if file.startswith(STANDARD_LIBRARY) or "/lib-dynload/" in file else None
    return None


def annotations_of(holder: Any) -> dict[str, object]:
    """A generator may read them, as it does those of a kernel that is written in Python."""
    try:
        return dict(getattr(holder, "__annotations__", {}))
    except NameError:  # From Python 3.14, they are evaluated only now.
        return {"annotations": holder.__annotate__.__code__}


def read_cell(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def follow(value: object, attributes: Iterable[str]) -> object:
    """Follows `settings.tile` through the program's own modules, so as not to key all of `settings`."""
    for name in attributes:
        if type(value) is not types.ModuleType or library_version(value.__name__) or name not in vars(value):
            break
        value = vars(value)[name]
    return value


def members_of(holder: object) -> list[tuple[str, object]]:
    return [(name, member) for name, member in list(vars(holder).items()) if not BOOKKEEPING.match(name)]


def is_found_by_name(value: object, module_name: str, qualified_name: str) -> bool:
    """False for what a function has made, as its name does not tell what it was made from."""
    found: object = sys.modules.get(module_name)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found is value


def globals_read_by(function: Any) -> list[tuple[str, ...]]:
    chains = references_in(function.__code__).globals
    if any(chain[:2] in WAYS_TO_ANY_GLOBAL for chain in chains):
        return chains + [(name,) for name in sorted(function.__globals__) if not BOOKKEEPING.match(name)]
    return chains


class KeyWriter:
    def __init__(self, names_only: bool = False) -> None:
        self.digest = hashlib.sha256()
        self.names_only = names_only
        # A function, class or module is written once, and by its number after that.
        self.numbers: dict[int, tuple[int, object]] = {}
        self.open_values: list[int] = []
        self.ignored: dict[int, Names] = {}  # by the id of a function, or of a module's globals
        self.own_packages: set[str] = set()

    def write(self, tag: str, data: bytes = b"") -> None:
        self.digest.update(b"%s %d " % (tag.encode(), len(data)))
        self.digest.update(data)

    def add_all(self, tag: str, values: Iterable[object]) -> None:
        self.write(tag)
        for value in values:
            self.add(value)
        self.write("end")

    def add_named(self, name: str, value: object) -> None:
        self.write("name", name.encode())
        try:
            self.add(value)
        except Unkeyable as error:
            error.trail.append(name)
            raise

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind is str:
            self.write("str", value.encode("utf-8", "surrogatepass"))
        elif kind is bytes or kind is bytearray:
            self.write(kind.__name__, value)
        elif kind is int:
            self.write("int", b"%x" % value)
        elif kind in PLAIN_TYPES:
            self.write("plain", repr(value).encode())
        elif kind is types.CodeType:
            self.write("code", digest_of_code(value, id(value)))
        elif issubclass(kind, (types.FunctionType, type, types.ModuleType)):
            self.add_definition(value)
        elif id(value) in self.open_values:
            self.write("cycle", b"%d" % self.open_values.index(id(value)))
        else:
            self.open_values.append(id(value))
            self.add_compound(value)
            self.open_values.pop()

    def add_compound(self, value: Any) -> None:
        kind = type(value)
        if kind is tuple or kind is list:
            self.add_all(kind.__name__, value)
        elif kind is dict or kind is types.MappingProxyType:
            self.add_all("dict", (part for item in list(value.items()) for part in item))
        elif isinstance(value, (set, frozenset)):
            self.add_all("set", [kind, getattr(value, "__dict__", None), *sorted(value, key=stable_order)])
        elif hasattr(kind, "__kcache_key__"):
            self.add_all("own key", [kind, value.__kcache_key__()])
        elif isinstance(value, enum.Enum):
            # The enum module keeps its own records under names such as _sort_order_.
            state = {name: part for name, part in vars(value).items() if not name[0] == name[-1] == "_"}
            self.add_all("enum", [kind, value._name_, value._value_, state])
        elif kind in WRAPPER_PARTS:
            self.add_all(kind.__name__, (getattr(value, name) for name in WRAPPER_PARTS[kind]))
        elif isinstance(value, STATELESS_TYPES):
            self.write("stateless")
        else:
            self.add_object(value)

    def add_object(self, value: Any) -> None:
        kind, name = type(value), a_type(value)
        if isinstance(value, os.PathLike):
            raise Unkeyable("is a path, whose file may change; pass the file's contents, or str(path)")
        is_foreign_array = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
        if is_foreign_array and not hasattr(kind, "__array_interface__"):
            raise Unkeyable(f"is {name}; pass what the result depends on, such as its shape and dtype")
        reducer = copyreg.dispatch_table.get(kind)
        try:
            if kind is object or isinstance(value, Iterator):
                raise TypeError
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            raise Unkeyable(f"is {name}, which has no value that another process could match") from None
        if isinstance(reduced, str):  # the name of a constant or a function in a library
            home = getattr(value, "__module__", None) or kind.__module__
            wrapped = getattr(value, "__wrapped__", getattr(value, "__supertype__", None))
            if wrapped is None and kind is not type(len) and not is_found_by_name(value, home, reduced):
                raise Unkeyable(f"is {name}, which has no value that another process could match")
            self.add_all(
                "constant", [kind.__name__, home, reduced, self.version_of_native(home, name), wrapped]
            )
        else:
            items = [None if part is None else list(part) for part in reduced[3:5]]
            self.add_all("object", [kind, *reduced[:3], *items])

    def version_of(self, module_name: object) -> str | None:
        is_own = str(module_name).partition(".")[0] in self.own_packages
        return None if is_own else library_version(module_name)

    def version_of_native(self, module_name: str, what: str) -> str:
        """Compiled code of the program's own counts by its file."""
        if version := library_version(module_name):
            return version
        if file := getattr(sys.modules.get(module_name), "__file__", None):
            return digest_of_files(file)
        raise Unkeyable(f"is {what} from {module_name}, whose code cannot be found")

    def add_definition(self, value: Any) -> None:
        if self.names_only:
            self.write("definition", getattr(value, "__qualname__", value.__name__).encode())
        elif id(value) in self.numbers:
            self.write("again", b"%d" % self.numbers[id(value)][0])
        else:
            self.numbers[id(value)] = len(self.numbers), value  # kept, so that its id is not used again
            if isinstance(value, types.ModuleType):
                self.add_module(value)
            elif isinstance(value, type):
                self.add_class(value)
            else:
                self.add_function(value)
            self.write("end")

    def add_module(self, module: types.ModuleType) -> None:
        version = self.version_of(module.__name__)
        self.add_all("module", [module.__name__, version])
        for name, member in () if version else sorted(members_of(module), key=lambda item: item[0]):
            self.add_named(name, member)

    def add_class(self, kind: type) -> None:
        is_native = kind.__flags__ & (IMMUTABLE_TYPE_FLAG | HEAP_TYPE_FLAG) != HEAP_TYPE_FLAG
        is_native |= isinstance(vars(kind).get("__new__"), type(len))
        version = self.version_of(kind.__module__)
        if is_native and not issubclass(kind, enum.Enum):
            self.add_all("class", [kind.__module__, kind.__qualname__])
            self.add(self.version_of_native(kind.__module__, "a class"))
        elif version and is_found_by_name(kind, kind.__module__, kind.__qualname__):
            self.add_all("class", [kind.__module__, kind.__qualname__, version])
        else:
            self.add_all("own class", [kind.__qualname__, type(kind), kind.__bases__])
            fields = getattr(kind, "__dataclass_fields__", {})
            self.add_named("annotations", annotations_of(kind))
            self.add_named("fields", {name: field.metadata for name, field in fields.items()})
            for name, member in members_of(kind):
                # A dataclass's docstring shows its defaults, perhaps by their addresses.
                if not isinstance(member, types.DynamicClassAttribute) and not (fields and name == "__doc__"):
                    self.add_named(name, member)

    def add_cached(self, function: Any, version: object, arguments: Names, others: Names) -> None:
        """What a function ignores is left out of that function and of what it calls, and no further."""
        earlier, scope = self.ignored, id(getattr(function, "__globals__", None))
        self.ignored = earlier | {
            scope: others.union(earlier.get(scope, ())),
            id(function): arguments | others,
        }
        self.own_packages.add(str(function.__module__).partition(".")[0])
        self.add_all("cached", [version, function])
        self.ignored = earlier

    def add_function(self, function: Any) -> None:
        if generator := vars(function).get("_kcache_generator"):  # the decorator's wrapper
            self.add_cached(*generator)
            if vars(function).get("__wrapped__") is generator[0]:
                return
        code, home = function.__code__, function.__globals__.get("__name__")
        if code is SINGLE_DISPATCH_CODE:  # Its closure has a cache.
            self.add_all("single dispatch", [function.registry])
            return
        self.add_locals(function, zip(code.co_freevars, map(read_cell, function.__closure__ or ())))
        # Generated code may run in a copy of a library's globals, with values of its own among them.
        is_in_module = getattr(sys.modules.get(home), "__dict__", None) is function.__globals__
        if is_in_module and (version := self.version_of(home)):
            self.add_all("function", [home, code, version])
            if code.co_flags & NESTED_CODE_FLAG:
                self.add_locals(function, [*defaults_of(function), *members_of(function)])
            return
        self.add_all("own function", [code, function.__name__, function.__doc__, vars(function)])
        self.add_locals(function, defaults_of(function))
        self.add_locals(function, annotations_of(function).items())
        self.add_globals(function)

    def add_locals(self, function: Any, values: Iterable[tuple[str, object]]) -> None:
        for name, value in values:
            if name not in self.ignored.get(id(function), ()):
                self.add_named(name, value)
        self.write("end")

    def add_globals(self, function: Any) -> None:
        ignored = self.ignored.get(id(function.__globals__), frozenset())
        for name, *attributes in globals_read_by(function):
            value = function.__globals__.get(name, ABSENT)
            if name == "__name__" and value == "__mp_main__":  # in a worker that was spawned
                value = "__main__"
            if name not in ignored and (value is not ABSENT or not hasattr(builtins, name)):
                self.add_named(name, follow(value, attributes))
        for statement in references_in(function.__code__).imports:
            if statement.name not in ignored:
                self.add_named(statement.name, imported_by(function, *statement))


def defaults_of(function: Any) -> list[tuple[str, object]]:
    names, defaults = (
        function.__code__.co_varnames[: function.__code__.co_argcount],
        function.__defaults__ or (),
    )
    return [*zip(reversed(names), reversed(defaults)), *(function.__kwdefaults__ or {}).items()]


def imported_by(function: Any, name: str, from_list: tuple[str, ...], level: int) -> object:
    try:
        module = __import__(name, function.__globals__, None, from_list, level)
    except Exception:  # The function may never reach the statement.
        return ABSENT
    return [follow(module, [member]) for member in from_list] or module


@functools.lru_cache(maxsize=4096)
def digest_of_code(code: types.CodeType, _identity: int) -> bytes:
    """The bytecode is used, and not the source, whose file may have changed since it was imported."""
    writer = KeyWriter()
    writer.add_all("code", (getattr(code, f"co_{part}", None) for part in CODE_PARTS))
    writer.add(sys.implementation.cache_tag)
    return writer.digest.digest()


def stable_order(value: object) -> bytes:
    writer = KeyWriter(names_only=True)
    writer.add(value)
    return writer.digest.digest()


def key_of(named_values: Iterable[tuple[str, object]], cure: str = "") -> bytes:
    """Raises TypeError if a value cannot be keyed."""
    writer = KeyWriter()
    writer.write("kcache for Python, format 1")
    try:
        for name, value in named_values:
            writer.add_named(name, value)
    except Unkeyable as error:
        raise TypeError(
            f"kcache cannot make a key: {' -> '.join(reversed(error.trail))} {error}{cure}"
        ) from None
    except RecursionError:
        raise TypeError(f"kcache cannot make a key: the values are nested too deeply{cure}") from None
    return writer.digest.digest()
