"""Reads from a function's bytecode what the function takes from outside itself."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import NamedTuple


class Import(NamedTuple):
    """The arguments of an import statement."""

    name: str
    from_list: tuple[str, ...]
    level: int


class References(NamedTuple):
    globals: list[tuple[str, ...]]  # ("settings", "tile") stands for settings.tile
    imports: list[Import]


@functools.lru_cache(maxsize=4096)
def references_in(code: CodeType) -> References:
    """Includes those of the functions, classes and comprehensions within the code."""
    chains: list[list[str]] = []
    imports: list[Import] = []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    is_in_chain = False
    for at, step in enumerate(steps):
        if is_in_chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not step.is_jump_target:
            chains[-1].append(step.argval)
            continue
        is_in_chain = step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
        if is_in_chain:
            chains.append([step.argval])
        elif step.opname == "IMPORT_NAME":
            from_list, level = steps[at - 1].argval, steps[at - 2].argval
            imports.append(Import(step.argval, from_list if isinstance(from_list, tuple) else (), level))
    found = {tuple(chain) for chain in chains}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found.update(references_in(constant).globals)
            imports += references_in(constant).imports
    return References(sorted(found), imports)
