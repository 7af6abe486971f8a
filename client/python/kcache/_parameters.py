"""What a kernel's parameter takes, from its C++ type, and how a value becomes the parameter's bytes.

An element type is named as NumPy and PyTorch name it: "float32", "bfloat16", "uint8".
"""

from __future__ import annotations

import ctypes
import functools
import math
import numbers
import os
import re
import struct
import sys
from typing import Any, NamedTuple

from ._errors import a_type, type_name

INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64, "longlong": 64}
INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__"}
FLOAT_FORMATS = {"float16": "<e", "float32": "<f", "float64": "<d"}
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}


def named_types() -> dict[str, tuple[str, int]]:
    """Each name's element type, and how many elements it holds."""
    scalars = {"bool": "bool", "float": "float32", "double": "float64"}
    scalars |= {"half": "float16", "__half": "float16"}
    scalars |= {"nv_bfloat16": "bfloat16", "__nv_bfloat16": "bfloat16"}
    scalars |= {"__nv_fp8_e4m3": "float8_e4m3fn", "__nv_fp8_e5m2": "float8_e5m2"}
    scalars |= {"complex<float>": "complex64", "complex<double>": "complex128"}
    scalars |= {"size_t": "uint64", "uintptr_t": "uint64", "ptrdiff_t": "int64", "intptr_t": "int64"}
    scalars |= {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    vectors = {sign + name: f"{sign}int{bits}" for sign in ("", "u") for name, bits in INTEGERS.items()}
    vectors |= {"float": "float32", "double": "float64"}
    types = {f"{name}{lanes}": (vectors[name], lanes) for name in vectors for lanes in (1, 2, 3, 4)}
    types |= {f"{name}2": (scalars[name], 2) for name in scalars if name.endswith(("half", "bfloat16"))}
    return types | {name: (element, 1) for name, element in scalars.items()} | {"dim3": ("uint32", 3)}


NAMED_TYPES = named_types()


@functools.cache
def size_of(element: str) -> int:
    bits = re.search(r"\d+", element)
    return int(bits[0]) // 8 if bits else 1


class ParameterType(NamedTuple):
    text: str
    element: str | None = None  # of the value, or of what a pointer points at; None for any other type
    lanes: int = 1  # 4 for a float4
    is_pointer: bool = False
    is_reference: bool = False  # and so a pointer too
    is_const: bool = False  # what a pointer points at

    @property
    def size(self) -> int | None:
        return 8 if self.is_pointer else size_of(self.element) * self.lanes if self.element else None

    @property
    def alignment(self) -> int:
        """Of what a pointer points at."""
        return min(16, size_of(self.element) * (self.lanes if self.lanes != 3 else 1)) if self.element else 1

    @property
    def fast_kind(self) -> str:
        """How native/launcher.c packs the value."""
        if self.is_pointer:
            return "p"
        element = self.element if self.element and self.lanes == 1 else ""
        return element[0] if re.fullmatch(r"u?int\d+|bool|float32|float64", element) else "x"

    def takes_elements(self, given: str) -> bool:
        """Whether an array of `given` suits this pointer."""
        if self.element in (None, given) or (given, self.element) == ("bool", "uint8"):
            return True
        assert self.element
        if self.lanes > 1 and given == f"void{size_of(self.element) * self.lanes * 8}":  # a structured dtype
            return True
        return self.lanes == 2 and COMPLEX_PARTS.get(given) == self.element


def split_list(text: str) -> list[str]:
    """Splits a parameter list at the commas that are outside all brackets."""
    parts, depth, start = [], 0, 0
    for at, mark in enumerate(text):
        depth += (mark in "(<[{") - (mark in ")>]}")
        if mark == "," and depth == 0:
            parts.append(text[start:at].strip())
            start = at + 1
    parts.append(text[start:].strip())
    return [] if parts in ([""], ["void"]) else parts


def list_in_signature(signature: str) -> str | None:
    """What the last parentheses hold. An extern "C" kernel's signature has none."""
    depth = 0
    for at in range(len(signature) - 1, -1, -1) if signature.endswith(")") else ():
        depth += (signature[at] == ")") - (signature[at] == "(")
        if depth == 0:
            return signature[at + 1 : -1]
    return None


def tokens_of(text: str) -> list[str]:
    """A template's instance is one token, so that its arguments' stars and qualifiers do not count."""
    text = re.sub(r"[\w:]*\bcomplex\s*<\s*(float|double)\s*>", r"complex<\1>", text)
    text = re.sub(r"\b(?:cuda::)?std::(?=\w+_t\b)", "", text)
    return re.findall(r"complex<\w+>|[\w:]+\s*<.*>[\w:]*|[\w:]+|\[[^\]]*\]|[*&]", text)


def element_named(words: list[str], is_pointer: bool) -> tuple[str | None, int]:
    if words == ["char"]:  # A char * may point at anything.
        return None if is_pointer else "int8" if os.uname().machine == "x86_64" else "uint8", 1
    if words and set(words) <= INTEGER_WORDS:
        bits = next((INTEGERS[word] for word in ("char", "short", "long") if word in words), 32)
        return f"{'u' * ('unsigned' in words)}int{bits}", 1
    return NAMED_TYPES.get(" ".join(words), (None, 1))


@functools.lru_cache(maxsize=1024)
def parse_type(text: str) -> ParameterType:
    """Reads a type as the demangler spells it, or as a declaration does, with or without a name."""
    tokens = tokens_of(text)
    marks = [at for at, token in enumerate(tokens) if token in ("*", "&")]
    marks = marks or [at for at, token in enumerate(tokens) if token.startswith("[")][:1]
    base = tokens[: marks[0]] if marks else tokens
    words = [word for word in base if word not in QUALIFIERS]
    may_have_name = len(words) > 1 and (not marks or tokens[marks[0]].startswith("["))
    if may_have_name and words[-1] not in INTEGER_WORDS and words[-1] not in NAMED_TYPES:
        words.pop()  # the parameter's name
    if not marks:
        return ParameterType(text, *element_named(words, False))
    is_reference = tokens[marks[-1]] == "&"
    if len(marks) > 1:  # It points at addresses.
        return ParameterType(text, None, 1, True, is_reference, "const" in tokens[marks[-2] : marks[-1]])
    return ParameterType(text, *element_named(words, True), True, is_reference, "const" in base)


# ---- Values. Each message continues "argument 2 of saxpy ...". ----


def pack_integer(value: int, element: str) -> bytes:
    size, is_signed = size_of(element), element.startswith("i")
    most = 1 if element == "bool" else (1 << size * 8 - is_signed) - 1
    least = -most - 1 if is_signed else 0
    if not least <= value <= most:
        raise OverflowError(f"is {shown(value)}, but {element} holds {least} to {most}")
    return value.to_bytes(size, "little", signed=is_signed)


def shown(number: float) -> str:
    return (
        f"an int of {number.bit_length()} bits"
        if isinstance(number, int) and number >> 99 not in (0, -1)
        else repr(number)
    )


def round_to(value: float, element: str) -> tuple[bytes, float]:
    """The nearest number of that type, as bytes and as a float."""
    if element != "bfloat16":
        packed = struct.pack(FLOAT_FORMATS[element], value)
        return packed, struct.unpack(FLOAT_FORMATS[element], packed)[0]
    if value and math.isfinite(value):
        step = 2.0 ** max(math.frexp(value)[1] - 8, -133)  # It has 8 significant bits.
        value = round(value / step) * step
    return struct.pack("<f", value)[2:], value


def pack_real(value: float, element: str) -> bytes:
    """A float is rounded, as a literal is in C. An int must be held exactly."""
    try:
        packed, rounded = round_to(float(value), element)
    except OverflowError:
        packed, rounded = b"", math.inf
    if math.isinf(rounded) and rounded != value:
        raise OverflowError(f"is {shown(value)}, which is too large for {element}")
    if rounded == 0 and value != 0:
        raise ValueError(f"is {value}, which {element} would hold as 0; pass 0.0 if that is meant")
    if isinstance(value, int) and rounded != value:
        raise ValueError(
            f"is {shown(value)}, which {element} cannot hold exactly; pass a float to have it rounded"
        )
    return packed


def numpy_scalar(value: Any) -> Any:
    """The NumPy scalar that the value is, or that an array with no dimensions holds. Else None."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and type(value) is numpy.ndarray and value.ndim == 0:
        value = value[()]
    return value if numpy is not None and isinstance(value, numpy.generic) else None


def plain_number(value: Any) -> object:
    if type(value) in (int, float):
        return value
    if (scalar := numpy_scalar(value)) is not None:
        return None if scalar.dtype.kind in "mM" else scalar.item()
    return value.value if isinstance(value, ctypes._SimpleCData) else value


def pack_number(value: object, element: str, text: str) -> bytes:
    number = plain_number(value)
    is_integer = element == "bool" or element.startswith(("int", "uint"))
    if isinstance(number, (int, numbers.Integral)):
        number = int(number)
        if is_integer:
            return pack_integer(number, element)
    if element in COMPLEX_PARTS and isinstance(number, (int, float, complex)):
        return b"".join(pack_real(part, COMPLEX_PARTS[element]) for part in (number.real, number.imag))
    if isinstance(number, (int, float, numbers.Real)):
        if is_integer:
            raise TypeError(f"is the {type_name(value)} {value}, but its parameter is {text}; pass an int")
        if element in FLOAT_FORMATS or element == "bfloat16":
            return pack_real(number if isinstance(number, int) else float(number), element)
    cure = "; pass a number, such as array.item()" if hasattr(value, "shape") else ""
    raise TypeError(f"is {a_type(value)}, but its parameter is {text}{cure}")


def bytes_of(value: Any) -> bytes | None:
    """The bytes of a value that states its own layout."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        is_plain = value.size == 1 and value.dtype.isnative and not value.dtype.hasobject
        return bytes(value.tobytes()) if is_plain else None
    layouts = (
        bytes,
        bytearray,
        memoryview,
        ctypes.Structure,
        ctypes.Union,
        ctypes.Array,
        ctypes._SimpleCData,
    )
    return bytes(value) if isinstance(value, layouts) else None


def pack_value(value: object, wanted: ParameterType, size: int) -> bytes:
    """The bytes of an argument whose parameter is no pointer."""
    element, lanes = wanted.element, wanted.lanes
    if element and lanes == 1 and not element.startswith("float8"):
        return pack_number(value, element, wanted.text)
    if element and lanes == 2 and element in COMPLEX_PARTS.values():
        number = plain_number(value)
        value = (number.real, number.imag) if isinstance(number, complex) else value
    if element and lanes > 1 and isinstance(value, (tuple, list)) and len(value) == lanes:
        return b"".join(pack_number(part, element, wanted.text) for part in value)
    packed = bytes_of(value)
    scalar = numpy_scalar(value)
    if element and lanes > 1 and (packed is None or (scalar is not None and scalar.dtype.kind != "V")):
        raise TypeError(f"is {a_type(value)}, but its parameter is {wanted.text}; pass {lanes} numbers")
    if packed is None:
        cure = "pass bytes, a ctypes value, or a NumPy scalar or record"
        raise TypeError(f"is {a_type(value)}, but its parameter is {wanted.text}, of {size} bytes; {cure}")
    if len(packed) != size:
        raise TypeError(f"has {len(packed)} bytes, but its parameter, {wanted.text}, has {size}")
    return packed
