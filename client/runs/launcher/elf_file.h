/* Reads the sections and symbols of an object or a cubin, which may be cut short or damaged. */
#pragma once

#include <elf.h>

#include "util/span.h"

struct elf_file {
    struct span bytes;
    Elf64_Ehdr header;
    uint64_t section_count;
};

bool elf_file_open(struct elf_file *file, struct span bytes);

/* False past the last section. */
bool elf_file_section(const struct elf_file *file, uint64_t index, Elf64_Shdr *section);
struct span elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section);

/* Whether the section is a symbol table that defines a global or weak name with `part` in it. */
bool elf_defines_global(const struct elf_file *file, const Elf64_Shdr *section, const char *part);
