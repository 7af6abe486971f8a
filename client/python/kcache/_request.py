"""Checks the arguments of `compile`, and turns them into the bytes that the extension takes."""

from __future__ import annotations

import os

from . import _native
from ._errors import a_type, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, Literal, Optional, TypedDict, Union

    Word = Union[str, os.PathLike[str]]
    Contents = Union[str, bytes, bytearray, memoryview, os.PathLike[str]]
    Link = Union[Contents, tuple[str, Contents]]
    Words = tuple[bytes, ...]
    Pairs = tuple[tuple[bytes, bytes], ...]
    # The fields of a kcache_request, in order.
    Request = tuple[Optional[bytes], Optional[bytes], Optional[bytes], Words, Pairs, Words, Pairs, Words, int]

    class Keywords(TypedDict, total=False):
        arch: str | None
        options: Iterable[Word]
        name: Word | None
        headers: Mapping[str, Contents] | None
        kernels: Iterable[str]
        links: Iterable[Link]
        any_names: Iterable[str]
        compiler: Literal["auto", "nvrtc", "nvcc"]
        raw: bool
        explain: bool


COMPILERS = {"auto": _native.REQUEST_AUTO, "nvrtc": 0, "nvcc": _native.REQUEST_NVCC}
KEYWORDS = "arch options name headers kernels links any_names compiler raw explain".split()


def word(value: object, what: str) -> bytes:
    """A string or a path, as C takes it."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{what} must be a str, not {type_name(value)}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{what} has a NUL character: {value!r}")
    return encoded


def milliseconds(seconds: float | None, what: str) -> int:
    """Gives 0 for None, which is how libkcache spells "no limit"."""
    if seconds is None:
        return 0
    if isinstance(seconds, (str, bytes)) or not 0 < seconds <= 4_000_000:
        raise ValueError(f"{what} must be None, or seconds above 0 and up to 4,000,000, not {seconds!r}")
    return max(1, round(seconds * 1000))


def contents(value: object, what: str) -> bytes:
    """Text or bytes as they are, or what is in the file at a path."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, os.PathLike):
        with open(value, "rb") as file:
            return file.read()
    raise TypeError(f"{what} must be a str, bytes or a pathlib.Path, not {type_name(value)}")


def without_utf16(text: bytes) -> bytes:
    return text.decode("utf-16", "replace").encode() if text[:2] in (b"\xff\xfe", b"\xfe\xff") else text


def items_of(values: Iterable[object], what: str) -> Iterable[Any]:
    if isinstance(values, (str, bytes, os.PathLike)):
        raise TypeError(f"{what} must be a list, not one {type_name(values)}; write {what}=[...]")
    if isinstance(values, (set, frozenset, dict)) or not hasattr(values, "__iter__"):
        raise TypeError(f"{what} must be a list or a tuple, not {type_name(values)}")
    return values


def words(values: Iterable[object], what: str) -> Words:
    return tuple([word(value, f"each of {what}") for value in items_of(values, what)])


def header_pairs(headers: Mapping[str, Contents]) -> Pairs:
    if not hasattr(headers, "items"):
        raise TypeError(f"headers must map each name to its text, but is {a_type(headers)}")
    pairs = []
    for name, value in headers.items():
        text = without_utf16(contents(value, f"the header {name!r}"))
        if b"\0" in text:
            raise ValueError(f"the header {name!r} has a NUL character; a header must be text")
        pairs.append((word(name, "a header's name"), text))
    return tuple(pairs)


def link_pair(link: object, position: int) -> tuple[bytes, bytes]:
    if isinstance(link, tuple) and len(link) == 2:
        return word(link[0], "a link's name"), contents(link[1], f"the link {link[0]!r}")
    if isinstance(link, str) and ("\n" in link or "{" in link):
        raise ValueError(f'a str among links is a path; give link {position} as ("name.cu", text)')
    if isinstance(link, (str, os.PathLike)):
        with open(link, "rb") as file:
            return word(link, "a link's path"), file.read()
    return b"link-%d" % position, contents(link, "each of links")


def make_request(source: Contents | None, keywords: Keywords) -> Request:
    for keyword in keywords:
        if keyword not in KEYWORDS:
            raise TypeError(f"compile has no keyword {keyword!r}; it has {', '.join(KEYWORDS)}")
    if isinstance(source, str) and source.endswith((".cu", ".cuh")) and len(source.split()) == 1:
        raise ValueError(f"a str is the source's text; for a file, give pathlib.Path({source!r})")
    compiler = keywords.get("compiler", "auto")
    if compiler not in COMPILERS:
        raise ValueError(f"compiler must be 'auto', 'nvrtc' or 'nvcc', not {compiler!r}")
    flags = COMPILERS[compiler]
    flags |= _native.REQUEST_RAW if keywords.get("raw") else 0
    flags |= _native.REQUEST_EXPLAIN if keywords.get("explain") else 0

    name, arch, headers = keywords.get("name"), keywords.get("arch"), keywords.get("headers")
    if name is None and not isinstance(source, str) and isinstance(source, os.PathLike):
        name = source
    links = items_of(keywords["links"], "links") if "links" in keywords else ()
    return (
        None if source is None else contents(source, "the source"),
        None if name is None else word(name, "name"),
        None if arch is None else word(arch, 'arch, such as "sm_90",'),
        words(keywords["options"], "options") if "options" in keywords else (),
        () if headers is None else header_pairs(headers),
        words(keywords["kernels"], "kernels") if "kernels" in keywords else (),
        tuple([link_pair(link, position) for position, link in enumerate(links, 1)]),
        words(keywords["any_names"], "any_names") if "any_names" in keywords else (),
        flags,
    )
