#include "client/runs/launcher/elf_file.h"

static bool read_at(struct span bytes, uint64_t offset, void *out, size_t size) {
    if (offset > bytes.size || size > bytes.size - offset)
        return false;
    memcpy(out, bytes.data + offset, size);
    return true;
}

bool elf_file_open(struct elf_file *file, struct span bytes) {
    Elf64_Shdr first;
    file->bytes = bytes;
    if (!read_at(bytes, 0, &file->header, sizeof file->header) ||
        !read_at(bytes, file->header.e_shoff, &first, sizeof first))
        return false;
    /* The header has no room for a count past 65,279. */
    file->section_count = file->header.e_shnum ? file->header.e_shnum : first.sh_size;
    return true;
}

bool elf_file_section(const struct elf_file *file, uint64_t index, Elf64_Shdr *section) {
    return index < file->section_count &&
           read_at(file->bytes, file->header.e_shoff + index * sizeof *section, section,
                   sizeof *section);
}

struct span elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section) {
    return section->sh_type != SHT_NOBITS && section->sh_offset <= file->bytes.size &&
                   section->sh_size <= file->bytes.size - section->sh_offset
               ? span_of(file->bytes.data + section->sh_offset, section->sh_size)
               : span_text("");
}

bool elf_defines_global(const struct elf_file *file, const Elf64_Shdr *section, const char *part) {
    Elf64_Shdr name_section;
    Elf64_Sym symbol;
    if (section->sh_type != SHT_SYMTAB || !elf_file_section(file, section->sh_link, &name_section))
        return false;
    struct span symbols = elf_section_bytes(file, section),
                names = elf_section_bytes(file, &name_section);
    for (uint64_t at = 0; read_at(symbols, at, &symbol, sizeof symbol); at += sizeof symbol) {
        if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= names.size)
            continue;
        struct span rest = span_skip(names, symbol.st_name);
        if (span_contains(span_cut(&rest, '\0'), part))
            return true;
    }
    return false;
}
