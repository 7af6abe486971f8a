/*
 * A cubin is an ELF file, and its kernels are the function symbols with the entry flag. "Attribute
 * records" describe each kernel. Some are in the kernel's own section ".nv.info.SYMBOL", whose
 * sh_info is the kernel's code section. The others are in ".nv.info", and name a symbol by index.
 * NVIDIA does not document the records; the gpu tests compare what is read here with the driver.
 */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/symbols/symbols.h"
#include "util/alloc.h"

enum {
    SECTION_ATTRIBUTES = SHT_LOPROC,
    SYMBOL_IS_ENTRY = 0x10,  /* in st_other */
    SYMBOL_IS_SHARED = 0x40, /* in st_other: dynamic shared memory, if undefined */
    SYMBOL_CUDA_OBJECT = 13, /* a variable's type in relocatable code */

    FORMAT_SIZED = 4, /* a record with a value after it; the others are four bytes in all */
    ATTRIBUTE_MAX_THREADS = 0x05,
    ATTRIBUTE_REQUIRED_THREADS = 0x10,
    ATTRIBUTE_FRAME_SIZE = 0x11,
    ATTRIBUTE_STACK_SIZE = 0x12,
    ATTRIBUTE_PARAM = 0x17,
    ATTRIBUTE_REGISTERS = 0x2f,
    ATTRIBUTE_LARGE_PARAM = 0x45, /* where the parameters pass 4 KiB */

    /* From sm_90 on, a linked kernel's shared section begins with this much for the system. */
    RESERVED_SHARED_BYTES = 1024,
    FIRST_ARCH_WITH_RESERVED_SHARED = 90,
    MAX_PARAMS = 32768,
};

struct attribute {
    uint8_t kind;
    uint32_t words[3]; /* the start of its value */
};

/* What other sections say about a code section, and about a symbol. */
struct code_facts {
    struct span attributes;
    uint64_t shared_bytes;
};

struct symbol_facts {
    uint32_t registers;
    uint32_t local_bytes;
};

struct cubin {
    struct span bytes;
    Elf64_Ehdr header;
    size_t section_count;
    struct span section_names, symbols, symbol_names, symbol_sections, attributes;
    struct code_facts *code;
    struct symbol_facts *facts;
};

static bool read_at(struct span bytes, uint64_t offset, void *out, size_t size) {
    if (offset > bytes.size || size > bytes.size - offset)
        return false;
    memcpy(out, bytes.data + offset, size);
    return true;
}

static Elf64_Shdr section_header(const struct cubin *cubin, size_t index) {
    Elf64_Shdr section = {0};
    read_at(cubin->bytes, cubin->header.e_shoff + index * sizeof section, &section, sizeof section);
    return section;
}

/* Returns an empty span for a section that lies outside the file. */
static struct span section_bytes(const struct cubin *cubin, Elf64_Shdr section) {
    struct span bytes = cubin->bytes;
    if (section.sh_offset > bytes.size || section.sh_size > bytes.size - section.sh_offset)
        return span_of("", 0);
    return span_of(bytes.data + section.sh_offset, section.sh_size);
}

static struct span string_at(struct span table, size_t offset) {
    struct span rest = span_skip(table, offset < table.size ? offset : table.size);
    return span_cut(&rest, '\0');
}

static bool next_attribute(struct span *records, struct attribute *attribute) {
    uint8_t head[4];
    if (!read_at(*records, 0, head, sizeof head))
        return false;
    size_t size = head[0] == FORMAT_SIZED ? head[2] | (size_t)head[3] << 8 : 0;
    if (size > records->size - sizeof head)
        return false;
    *attribute = (struct attribute){.kind = head[1]};
    memcpy(attribute->words, records->data + sizeof head,
           size < sizeof attribute->words ? size : sizeof attribute->words);
    *records = span_skip(*records, sizeof head + size);
    return true;
}

static bool read_header(struct cubin *cubin) {
    const Elf64_Ehdr *header = &cubin->header;
    if (!read_at(cubin->bytes, 0, &cubin->header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_machine != EM_CUDA || header->e_shentsize != sizeof(Elf64_Shdr) ||
        header->e_shoff > cubin->bytes.size)
        return false;
    /* With very many sections, section 0 holds the numbers that the header has no room for. */
    Elf64_Shdr first = section_header(cubin, 0);
    cubin->section_count = header->e_shnum ? header->e_shnum : first.sh_size;
    size_t names = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
    cubin->section_names = section_bytes(cubin, section_header(cubin, names));
    return header->e_phoff <= cubin->bytes.size &&
           (size_t)header->e_phnum * header->e_phentsize <= cubin->bytes.size - header->e_phoff &&
           cubin->section_count > 0 &&
           cubin->section_count <= (cubin->bytes.size - header->e_shoff) / sizeof first;
}

static void index_sections(struct cubin *cubin) {
    cubin->code = must_alloc(cubin->section_count * sizeof *cubin->code);
    for (size_t i = 0; i < cubin->section_count; i++) {
        Elf64_Shdr section = section_header(cubin, i);
        struct span name = string_at(cubin->section_names, section.sh_name);
        bool is_about_code = section.sh_info < cubin->section_count;
        if (section.sh_type == SHT_SYMTAB) {
            cubin->symbols = section_bytes(cubin, section);
            cubin->symbol_names = section_bytes(cubin, section_header(cubin, section.sh_link));
        } else if (section.sh_type == SHT_SYMTAB_SHNDX) {
            cubin->symbol_sections = section_bytes(cubin, section);
        } else if (section.sh_type == SECTION_ATTRIBUTES && span_is(name, ".nv.info")) {
            cubin->attributes = section_bytes(cubin, section);
        } else if (is_about_code && span_strip(&name, ".nv.info.")) {
            cubin->code[section.sh_info].attributes = section_bytes(cubin, section);
        } else if (is_about_code && span_strip(&name, ".nv.shared.")) {
            cubin->code[section.sh_info].shared_bytes = section.sh_size;
        }
    }
}

static void index_symbol_facts(struct cubin *cubin, size_t symbol_count) {
    cubin->facts = must_alloc((symbol_count + 1) * sizeof *cubin->facts);
    struct attribute attribute;
    for (struct span rest = cubin->attributes; next_attribute(&rest, &attribute);) {
        if (attribute.words[0] >= symbol_count)
            continue;
        struct symbol_facts *facts = &cubin->facts[attribute.words[0]];
        uint32_t value = attribute.words[1];
        bool is_stack =
            attribute.kind == ATTRIBUTE_FRAME_SIZE || attribute.kind == ATTRIBUTE_STACK_SIZE;
        if (attribute.kind == ATTRIBUTE_REGISTERS)
            facts->registers = value;
        else if (is_stack && value != UINT32_MAX /* recursion */ && value > facts->local_bytes)
            facts->local_bytes = value;
    }
}

static bool is_param(const struct attribute *attribute) {
    return attribute->kind == ATTRIBUTE_PARAM || attribute->kind == ATTRIBUTE_LARGE_PARAM;
}

/* The parameters' records come in no useful order, but each carries its position. */
static bool read_params(struct span attributes, struct buffer *list) {
    struct attribute attribute;
    size_t count = 0;
    for (struct span rest = attributes; next_attribute(&rest, &attribute);)
        count += is_param(&attribute);
    if (count > MAX_PARAMS)
        return false;
    struct param_record *params = must_alloc((count + 1) * sizeof *params);
    bool is_whole = true;
    for (struct span rest = attributes; next_attribute(&rest, &attribute);) {
        size_t position = attribute.words[1] & 0xffff;
        if (!is_param(&attribute))
            continue;
        is_whole &= position < count;
        params[position < count ? position : count] = (struct param_record){
            .offset = attribute.words[1] >> 16,
            .size = attribute.kind == ATTRIBUTE_PARAM ? attribute.words[2] >> 18
                                                      : attribute.words[2] & 0xffff};
    }
    for (size_t i = 0; i < count; i++)
        wire_list_add_message(list, &param_schema, &params[i]);
    free(params);
    return is_whole;
}

static uint64_t read_max_threads(struct span attributes) {
    for (struct attribute attribute; next_attribute(&attributes, &attribute);) {
        if (attribute.kind == ATTRIBUTE_MAX_THREADS || attribute.kind == ATTRIBUTE_REQUIRED_THREADS)
            return (uint64_t)attribute.words[0] * attribute.words[1] * attribute.words[2];
    }
    return 0;
}

static unsigned arch_of(const struct cubin *cubin) {
    enum { FIRST_ABI_WITH_ARCH_IN_SECOND_BYTE = 8 };
    bool is_shifted = cubin->header.e_ident[EI_ABIVERSION] >= FIRST_ABI_WITH_ARCH_IN_SECOND_BYTE;
    return (cubin->header.e_flags >> (is_shifted ? 8 : 0)) & 0xff;
}

static uint64_t own_shared_bytes(const struct cubin *cubin, uint64_t section_size) {
    bool has_reserve = arch_of(cubin) >= FIRST_ARCH_WITH_RESERVED_SHARED &&
                       cubin->header.e_type == ET_EXEC && section_size >= RESERVED_SHARED_BYTES;
    return section_size - (has_reserve ? RESERVED_SHARED_BYTES : 0);
}

static bool add_kernel(struct symbols *symbols, const struct cubin *cubin, struct span symbol,
                       const struct code_facts *code, const struct symbol_facts *facts) {
    SCOPED_BUFFER(params);
    if (!read_params(code->attributes, &params))
        return false;
    symbols_add_kernel(symbols, (struct kernel_record){
                                    .symbol = symbol,
                                    .params = buffer_span(&params),
                                    .registers = facts->registers,
                                    .shared_bytes = own_shared_bytes(cubin, code->shared_bytes),
                                    .local_bytes = facts->local_bytes,
                                    .max_threads = read_max_threads(code->attributes),
                                });
    return true;
}

static void add_object(struct symbols *symbols, const struct cubin *cubin, size_t section,
                       struct span symbol, uint64_t size) {
    struct span name = string_at(cubin->section_names, section_header(cubin, section).sh_name);
    bool is_writable = span_starts_with(name, span_text(".nv.global"));
    if (is_writable)
        symbols_add_writable(symbols, symbol);
    if (is_writable || span_is(name, ".nv.constant3"))
        symbols_add_global(symbols, symbol, size);
}

static bool add_symbol(struct symbols *symbols, const struct cubin *cubin, size_t index) {
    Elf64_Sym symbol = {0};
    read_at(cubin->symbols, index * sizeof symbol, &symbol, sizeof symbol);
    uint32_t section = symbol.st_shndx;
    if (section == SHN_XINDEX)
        read_at(cubin->symbol_sections, index * sizeof section, &section, sizeof section);
    struct span name = string_at(cubin->symbol_names, symbol.st_name);
    int type = ELF64_ST_TYPE(symbol.st_info);
    bool is_strong = ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
    if (section == SHN_UNDEF && is_strong && !(symbol.st_other & SYMBOL_IS_SHARED))
        symbols_add_undefined(symbols, name);
    if (section == SHN_UNDEF || section >= cubin->section_count)
        return true;
    if (type == STT_FUNC && (symbol.st_other & SYMBOL_IS_ENTRY))
        return add_kernel(symbols, cubin, name, &cubin->code[section], &cubin->facts[index]);
    if (type == STT_FUNC && is_strong)
        wire_list_add(&symbols->functions, name);
    if (type == STT_OBJECT || type == SYMBOL_CUDA_OBJECT)
        add_object(symbols, cubin, section, name, symbol.st_size);
    return true;
}

bool symbols_from_cubin(struct symbols *symbols, struct span bytes) {
    struct cubin cubin = {.bytes = bytes, .symbol_names = span_of("", 0)};
    if (!read_header(&cubin))
        return false;
    snprintf(symbols->arch, sizeof symbols->arch, "sm_%u", arch_of(&cubin));
    symbols->is_linked = cubin.header.e_type == ET_EXEC;
    index_sections(&cubin);
    size_t symbol_count = cubin.symbols.size / sizeof(Elf64_Sym);
    index_symbol_facts(&cubin, symbol_count);
    bool is_valid = symbol_count > 0;
    for (size_t i = 0; is_valid && i < symbol_count; i++)
        is_valid = add_symbol(symbols, &cubin, i);
    free(cubin.code);
    free(cubin.facts);
    return is_valid;
}
