#include "client/dropin/loader/objects.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *pointer_to(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): the loader gives integers
}

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *object, ElfW(Word) type, ElfW(Addr) address) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == type &&
            address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static ElfW(Dyn) * dynamic_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        for (ElfW(Dyn) *entry = pointer_to(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
             entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag)
                return entry;
        }
    }
    return NULL;
}

static size_t dynamic_number(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = dynamic_entry(object, tag);
    return entry ? entry->d_un.d_val : 0;
}

/* The loader adds the load address to these entries, except in a read-only dynamic section such as
 * the vDSO's. NULL if the table is absent, or lies outside the object. */
static const void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    ElfW(Addr) address = dynamic_number(object, tag);
    if (address != 0 && address < object->dlpi_addr)
        address += object->dlpi_addr;
    return address != 0 && segment_at(object, PT_LOAD, address) ? pointer_to(address) : NULL;
}

const char *object_name(const struct dl_phdr_info *object) {
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t soname = dynamic_number(object, DT_SONAME);
    return names && soname ? names + soname : basename(object->dlpi_name);
}

/* A GNU hash table has no count. The last symbol is the end of the chain that starts highest. */
static size_t count_by_gnu_hash(const uint32_t *table) {
    uint32_t bucket_count = table[0], first_hashed = table[1], last = 0;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + table[2]);
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last < first_hashed)
        return first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

struct symbol_table object_symbols(const struct dl_phdr_info *object) {
    const uint32_t *hash = dynamic_table(object, DT_HASH);
    const uint32_t *gnu_hash = dynamic_table(object, DT_GNU_HASH);
    struct symbol_table table = {dynamic_table(object, DT_SYMTAB), dynamic_table(object, DT_STRTAB),
                                 0};
    if (table.symbols && table.names)
        table.count = hash ? hash[1] : gnu_hash ? count_by_gnu_hash(gnu_hash) : 0;
    return table;
}

/* Only data is written, which the loader may have made read-only after relocating it (RELRO). Code
 * is never made writable, as a hardened system would not let it become executable again. */
static bool write_word(const struct dl_phdr_info *object, ElfW(Addr) * word, ElfW(Addr) value) {
    size_t page_size = (size_t)getpagesize();
    ElfW(Addr) address = (ElfW(Addr))word, page = address - address % page_size;
    const ElfW(Phdr) *load = segment_at(object, PT_LOAD, address);
    if (!load || !(load->p_flags & PF_W))
        return false;
    bool is_protected = segment_at(object, PT_GNU_RELRO, page + page_size - 1) != NULL;
    if (is_protected && mprotect(pointer_to(page), page_size, PROT_READ | PROT_WRITE) < 0)
        return false;
    memcpy(word, &value, sizeof value);
    if (is_protected)
        mprotect(pointer_to(page), page_size, PROT_READ);
    return true;
}

bool object_replace_symbols(const struct dl_phdr_info *object, const ElfW(Sym) * symbols) {
    return write_word(object, &dynamic_entry(object, DT_SYMTAB)->d_un.d_ptr, (ElfW(Addr))symbols);
}

static bool holds_address(const ElfW(Rela) * relocation) {
    ElfW(Xword) type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT || type == R_X86_64_64;
#elif defined(__aarch64__)
    return type == R_AARCH64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_ABS64;
#endif
}

bool object_rebind(const struct dl_phdr_info *object, void *(*redirect)(void *, void *),
                   void *context) {
    /* The relative relocations come first, and are most of a large library's. */
    const struct {
        const ElfW(Rela) * relocations;
        size_t first, bytes;
    } tables[] = {
        {dynamic_table(object, DT_RELA), dynamic_number(object, DT_RELACOUNT),
         dynamic_number(object, DT_RELASZ)},
        {dynamic_table(object, DT_JMPREL), 0, dynamic_number(object, DT_PLTRELSZ)},
    };
    bool is_whole = true;
    for (size_t t = 0; t < sizeof tables / sizeof *tables; t++) {
        size_t count = tables[t].relocations ? tables[t].bytes / sizeof(ElfW(Rela)) : 0;
        for (size_t i = tables[t].first; i < count; i++) {
            if (!holds_address(&tables[t].relocations[i]))
                continue;
            void *slot = pointer_to(object->dlpi_addr + tables[t].relocations[i].r_offset), *bound;
            memcpy(&bound, slot, sizeof bound);
            void *wanted = redirect(bound, context);
            is_whole &= wanted == bound || write_word(object, slot, (ElfW(Addr))wanted);
        }
    }
    return is_whole;
}
