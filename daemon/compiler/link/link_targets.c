/*
 * NVIDIA documents none of these formats. They are read only to choose between refusing an input
 * and passing it to nvJitLink, and to name its archs, so an input that looks unfamiliar gives no
 * targets. The link tests compare what is read here with the options that made each input.
 */
#include "daemon/compiler/link/link_targets.h"

#include <elf.h>

#include "daemon/base/lexer.h"

/* The little-endian number of `size` bytes at `offset`, or 0 if it does not lie within `bytes`. */
static uint64_t number_at(struct span bytes, uint64_t offset, size_t size) {
    uint64_t number = 0;
    if (offset <= bytes.size && size <= bytes.size - offset)
        memcpy(&number, bytes.data + offset, size);
    return number;
}

static struct span part_of(struct span bytes, uint64_t offset, uint64_t size) {
    bool is_within = offset <= bytes.size && size <= bytes.size - offset;
    return is_within ? span_of(bytes.data + offset, size) : span_text("");
}

static bool is_same_arch(struct target a, struct target b) {
    return a.number == b.number && a.suffix == b.suffix;
}

static void add(struct link_targets *targets, struct target target) {
    enum { OLDEST = 10, NEWEST = 999 };
    for (size_t i = 0; i < targets->count; i++) {
        if (is_same_arch(targets->items[i], target) && targets->items[i].form == target.form)
            return;
    }
    if (target.number >= OLDEST && target.number <= NEWEST && targets->count < MOST_TARGETS)
        targets->items[targets->count++] = target;
}

/* `arch` is like "sm_90a" or "compute_90". */
static struct target parse_arch(struct span arch, enum input_kind form) {
    struct target target = {.form = form};
    span_cut(&arch, '_');
    for (; arch.size > 0 && arch.data[0] >= '0' && arch.data[0] <= '9'; arch = span_skip(arch, 1))
        target.number = target.number * 10 + (unsigned)(arch.data[0] - '0');
    if (span_is(arch, "a") || span_is(arch, "f"))
        target.suffix = arch.data[0];
    return target;
}

/* A record is a format, a kind and a 16-bit value. In FORMAT_SIZED, that many bytes follow. */
static bool has_specific_record(struct span records) {
    enum { RECORD_BYTES = 4, FORMAT_SIZED = 4, KIND_IS_SPECIFIC = 9 };
    for (size_t at = 0; at < records.size; at += RECORD_BYTES) {
        uint64_t value = number_at(records, at + 2, 2);
        if (number_at(records, at, 1) == FORMAT_SIZED)
            at += value;
        else if (number_at(records, at + 1, 1) == KIND_IS_SPECIFIC)
            return (value & 0xff) != 0;
    }
    return false;
}

/* CUDA 13 marks arch-specific code in the section .nv.compat. */
static bool has_specific_section(struct span cubin, const Elf64_Ehdr *header) {
    enum { SECTION_COMPATIBILITY = SHT_LOPROC + 0x86 };
    Elf64_Shdr section;
    struct span rest = part_of(cubin, header->e_shoff, cubin.size - header->e_shoff);
    for (; rest.size >= sizeof section; rest = span_skip(rest, sizeof section)) {
        memcpy(&section, rest.data, sizeof section);
        if (section.sh_type == SECTION_COMPATIBILITY)
            return has_specific_record(part_of(cubin, section.sh_offset, section.sh_size));
    }
    return false;
}

/* CUDA 12 marks arch-specific code in the ELF flags, whose layout changed with ABI version 8. */
static void read_cubin(struct span cubin, struct link_targets *targets) {
    enum { NEW_ABI = 8, OLD_IS_SPECIFIC = 0x800, NEW_IS_SPECIFIC = 0x8 };
    Elf64_Ehdr header;
    if (cubin.size < sizeof header)
        return;
    memcpy(&header, cubin.data, sizeof header);
    bool is_new = header.e_ident[EI_ABIVERSION] >= NEW_ABI;
    bool is_specific = (header.e_flags & (is_new ? NEW_IS_SPECIFIC : OLD_IS_SPECIFIC)) ||
                       has_specific_section(cubin, &header);
    add(targets, (struct target){INPUT_CUBIN, (header.e_flags >> (is_new ? 8 : 0)) & 0xff,
                                 is_specific ? 'a' : 0});
}

static void read_ptx(struct span ptx, struct link_targets *targets) {
    for (struct word_reader reader = {.rest = ptx}; word_reader_next(&reader);) {
        if (span_is(reader.before, "target")) {
            add(targets, parse_arch(reader.word, INPUT_PTX));
            return;
        }
    }
}

/* After the header of LTO-IR come pairs of a 16-bit tag and a 16-bit value, up to a tag of 0. */
static void read_ltoir(struct span ltoir, struct link_targets *targets) {
    enum { HEADER_SIZE_AT = 12, PAIR_BYTES = 4, WIDE_VALUE_FOLLOWS = 0xffff };
    enum { TAG_TENFOLD_ARCH = 1, TAG_IS_SPECIFIC = 0x20 };
    struct target target = {.form = INPUT_LTOIR};
    for (uint64_t at = number_at(ltoir, HEADER_SIZE_AT, 2), tag; (tag = number_at(ltoir, at, 2));
         at += PAIR_BYTES) {
        uint64_t value = number_at(ltoir, at + 2, 2);
        if (value == WIDE_VALUE_FOLLOWS)
            at += sizeof(uint32_t);
        else if (tag == TAG_TENFOLD_ARCH)
            target.number = (unsigned)value / 10;
        else if (tag == TAG_IS_SPECIFIC && value)
            target.suffix = 'a';
    }
    add(targets, target);
}

/* Each entry of a fatbin is a header and a payload. Returns false for an unfamiliar entry. */
static bool read_fatbin_entries(struct span rest, struct link_targets *targets) {
    enum { HEADER_SIZE_AT = 4, PAYLOAD_SIZE_AT = 8, ARCH_AT = 28, FLAGS_AT = 40 };
    enum { LEAST_HEADER = 48 };
    enum { KIND_PTX = 1, KIND_CUBIN = 2, KIND_LTOIR = 8 };
    enum { IS_SPECIFIC = 1 << 20, IS_FAMILY = 1 << 21 };
    while (rest.size > 0) {
        uint64_t kind = number_at(rest, 0, 2), flags = number_at(rest, FLAGS_AT, 8);
        uint64_t header_size = number_at(rest, HEADER_SIZE_AT, 4);
        uint64_t payload_size = number_at(rest, PAYLOAD_SIZE_AT, 8);
        if (header_size < LEAST_HEADER || header_size > rest.size ||
            payload_size > rest.size - header_size ||
            (kind != KIND_PTX && kind != KIND_CUBIN && kind != KIND_LTOIR))
            return false;
        struct target target = {.form = INPUT_CUBIN,
                                .number = (unsigned)number_at(rest, ARCH_AT, 4)};
        if (kind != KIND_CUBIN)
            target.form = kind == KIND_PTX ? INPUT_PTX : INPUT_LTOIR;
        if (flags & (IS_SPECIFIC | IS_FAMILY))
            target.suffix = flags & IS_SPECIFIC ? 'a' : 'f';
        add(targets, target);
        rest = span_skip(rest, header_size + payload_size);
    }
    return true;
}

/* An object file holds its fatbins unpacked, so they are found by their magic number. */
static void read_fatbins(struct span bytes, struct link_targets *targets) {
    static const char start[] = "\x50\xed\x55\xba\x01\x00\x10\x00"; /* version 1, 16 bytes */
    enum { SIZE_AT = 8, HEADER_BYTES = 16 };
    for (const char *found; (found = memmem(bytes.data, bytes.size, start, sizeof start - 1));) {
        bytes = span_skip(bytes, (size_t)(found - bytes.data));
        struct span entries = part_of(bytes, HEADER_BYTES, number_at(bytes, SIZE_AT, 8));
        if (!read_fatbin_entries(entries, targets)) {
            targets->count = 0;
            return;
        }
        bytes = span_skip(bytes, sizeof start - 1 + entries.size);
    }
}

struct link_targets link_targets_of(const struct link_input *input) {
    struct link_targets targets = {0};
    if (input->kind == INPUT_CUBIN)
        read_cubin(input->bytes, &targets);
    else if (input->kind == INPUT_PTX)
        read_ptx(input->bytes, &targets);
    else if (input->kind == INPUT_LTOIR)
        read_ltoir(input->bytes, &targets);
    else if (input->kind == INPUT_FATBIN || input->kind == INPUT_OBJECT)
        read_fatbins(input->bytes, &targets);
    return targets;
}

/* LTO-IR with the suffix 'a' links for other archs too, unless it uses arch-specific features. */
static bool may_link(struct target own, struct target link) {
    if (own.suffix == 'a' && own.form != INPUT_LTOIR)
        return is_same_arch(own, link);
    bool stays_in_family = own.form == INPUT_CUBIN || (own.form == INPUT_PTX && own.suffix == 'f');
    return own.number <= link.number && (!stays_in_family || own.number / 10 == link.number / 10);
}

bool link_targets_may_link(const struct link_targets *targets, struct span arch) {
    for (size_t i = 0; i < targets->count; i++) {
        if (may_link(targets->items[i], parse_arch(arch, INPUT_CUBIN)))
            return true;
    }
    return targets->count == 0 || targets->count == MOST_TARGETS;
}

bool link_targets_include(const struct link_targets *targets, struct span arch) {
    for (size_t i = 0; i < targets->count; i++) {
        if (is_same_arch(targets->items[i], parse_arch(arch, INPUT_CUBIN)))
            return true;
    }
    return false;
}

bool link_targets_are_specific(const struct link_targets *targets) {
    for (size_t i = 0; i < targets->count; i++) {
        if (targets->items[i].suffix == 'a')
            return true;
    }
    return false;
}

void link_targets_append(struct buffer *out, const struct link_targets *targets) {
    static const char *const forms[] = {
        [INPUT_CUBIN] = "", [INPUT_PTX] = " (PTX)", [INPUT_LTOIR] = " (LTO-IR)"};
    for (size_t i = 0; i < targets->count; i++) {
        const struct target *target = &targets->items[i];
        const char *separator = i + 1 == targets->count ? " and " : ", ";
        buffer_printf(out, "%ssm_%u%.1s%s", i > 0 ? separator : "", target->number, &target->suffix,
                      forms[target->form]);
    }
}
