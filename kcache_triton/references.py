"""Finds the global names that a function reads, with the attributes that it reads from each.

The bytecode is read directly, as `dis` or `ast` would take longer than the rest of a hit.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from opcode import EXTENDED_ARG, opmap
from types import CodeType

# The operations that take a name, and the number of bits of flags below the name's index.
GLOBAL_LOADS = {opmap["LOAD_GLOBAL"]: int(sys.version_info >= (3, 11)), opmap["LOAD_NAME"]: 0}
ATTRIBUTE_LOADS = {opmap["LOAD_ATTR"]: int(sys.version_info >= (3, 12)), opmap.get("LOAD_METHOD", -1): 0}
CACHE, IMPORT_NAME = opmap.get("CACHE"), opmap["IMPORT_NAME"]


def read_references(code: CodeType) -> Iterator[tuple[str, ...]]:
    names, bytecode = code.co_names, code.co_code
    reference: tuple[str, ...] = ()
    high_bits = 0
    for index, operation in enumerate(bytecode[::2]):
        if operation == CACHE:
            continue
        argument, high_bits = high_bits | bytecode[2 * index + 1], 0
        if operation == EXTENDED_ARG:
            high_bits = argument << 8
        elif reference and operation in ATTRIBUTE_LOADS:
            reference += (names[argument >> ATTRIBUTE_LOADS[operation]],)
        else:
            if reference:
                yield reference
            reference = (names[argument >> GLOBAL_LOADS[operation]],) if operation in GLOBAL_LOADS else ()
            if operation == IMPORT_NAME:
                yield ("__import__",)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from read_references(constant)


@functools.lru_cache(maxsize=1024)
def references_in(code: CodeType) -> list[tuple[str, ...]]:
    """For `settings.tile.rows`, the list has ("settings", "tile", "rows")."""
    return sorted(set(read_references(code)))
