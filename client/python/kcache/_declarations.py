"""Finds the parameter types of an extern "C" kernel, whose symbol does not tell them.

A declaration that spells out built-in types is read from the source, which costs no compile. If
there is any doubt, as with a typedef, a macro or an #if, the compiler is asked instead.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from . import _native
from ._errors import CompileError, NotFoundError
from ._parameters import list_in_signature, parse_type, split_list
from ._request import without_utf16

if TYPE_CHECKING:
    from ._module import Module
    from ._request import Request

COMMENT_OR_LITERAL = r"""(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
# An instance of this template has the type of a kernel in its name.
PROBE = "kcache_type_of"


@functools.lru_cache(maxsize=8)  # A module may have many kernels.
def without_comments(source: bytes) -> str:
    text = source.decode("latin-1").replace("\r\n", "\n").replace("\r", "\n").replace("\\\n", "")
    return re.sub(COMMENT_OR_LITERAL, " ", text.removeprefix("\xef\xbb\xbf"))


def redefined_words(request: Request, code: str) -> set[str]:
    _, _, _, options, headers, *_ = request
    code += "".join(f"\n{without_comments(text)}" for _, text in headers)
    words = re.findall(r"(?:#\s*define|\busing|\bstruct|\bclass)\s+(\w+)", code)
    words += re.findall(r"\btypedef\b[^;]*?(\w+)\s*;", code)
    return {*words, *re.findall(r"(?:-D|--define-macro)[=\s]*(\w+)", b" ".join(options).decode("latin-1"))}


def is_built_in(declaration: str) -> bool:
    is_untyped_pointer = re.fullmatch(r"((const|volatile) )*(void|char)( const)? ?[*&][ \w]*", declaration)
    return bool(parse_type(declaration).element or is_untyped_pointer)


def types_in_source(request: Request, name: str) -> str | None:
    source = without_utf16(request[0] or b"")
    code = without_comments(source)
    mentions = [*re.finditer(rf"{re.escape(name)}\b", code)]
    mentions = [found for found in mentions if not re.match(r"\w", code[found.start() - 1])]
    if len(mentions) != 1 or b'R"' in source:
        return None
    before, after = code[: mentions[0].start()], code[mentions[0].end() :]
    parameters = re.match(r"\s*\(([\w\s,*&:]*)\)\s*\{", after)
    is_conditional = len(re.findall(r"#\s*if", before)) != len(re.findall(r"#\s*endif", before))
    is_in_macro = "#" in before.rpartition("\n")[2] or before.count("(") != before.count(")")
    is_kernel = "__global__" in before[max(map(before.rfind, ";{}")) + 1 :]
    if not parameters or is_conditional or is_in_macro or not is_kernel:
        return None
    types = " ".join(parameters[1].split())
    is_redefined = {name, *re.findall(r"\w+", types)} & redefined_words(request, code)
    return types if not is_redefined and all(map(is_built_in, split_list(types))) else None


def types_from_compiler(module: Module, request: Request) -> dict[str, str]:
    """One more compile, which is cached like any other, serves all of the module's kernels."""
    source, program_name, arch, options, headers, kernels, links, _, flags = request
    rows = _native.module_kernels(module._handle)
    probes = {name: f"{PROBE}<decltype({name})>" for name, _, signature, *_ in rows if "(" not in signature}
    source = without_utf16(source or b"") + f"\n\ntemplate <class> __global__ void {PROBE}() {{}}\n".encode()
    kernels += tuple(probe.encode() for probe in probes.values())
    client = module._client()
    try:
        probed = _native.compile(
            client, (source, program_name, arch, options, headers, kernels, links, (), flags)
        )
        # A header may have changed since the module was compiled.
        if _native.module_summary(_native.compile(client, request))[0] != module.id:
            return {}
        names = {name: _native.module_find_kernel(probed, probe)[0] for name, probe in probes.items()}
    except (CompileError, NotFoundError):
        return {}
    lists = {name: list_in_signature(instance.rstrip("> ")) for name, instance in names.items()}
    return {name: types for name, types in lists.items() if types is not None}


def find_types(module: Module, name: str) -> str | None:
    """The kernel's parameter list, or None if the module has no source that declares the kernel."""
    if module._request is None or module._request[0] is None:
        return None
    # The declaration in the source may be that of a C++ kernel with the same name.
    has_namesake = any(f"{len(name)}{name}" in row[1] for row in _native.module_kernels(module._handle))
    types = None if has_namesake else types_in_source(module._request, name)
    if types is not None:
        return types
    if module._compiled_types is None:
        module._compiled_types = types_from_compiler(module, module._request)
    return module._compiled_types.get(name)
