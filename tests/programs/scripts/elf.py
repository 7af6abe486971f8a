"""Reads a section of a 64-bit ELF file. objcopy would do for host code, but it refuses a cubin."""

import struct
from pathlib import Path


def section_of(data: bytes, wanted: str) -> bytes:
    table, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", data, 0x28)
    sections = [struct.unpack_from("<I20xQQ", data, table + index * entry_size) for index in range(count)]
    _, names, _ = sections[names_index]
    for name, offset, size in sections:
        if size and data.startswith(wanted.encode() + b"\0", names + name):
            return data[offset : offset + size]
    raise LookupError(f"there is no section {wanted}")


def read_section(path: str | Path, wanted: str) -> bytes:
    return section_of(Path(path).read_bytes(), wanted)
