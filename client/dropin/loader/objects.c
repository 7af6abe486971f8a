#include "client/dropin/loader/objects.h"

#include <sys/mman.h>
#include <unistd.h>

#include "util/span.h"

#if defined(__x86_64__)
#define RELOCATION(name) R_X86_64_##name
#define RELOCATION_ABSOLUTE R_X86_64_64
#elif defined(__aarch64__)
#define RELOCATION(name) R_AARCH64_##name
#define RELOCATION_ABSOLUTE R_AARCH64_ABS64
#endif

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

bool object_contains(const struct dl_phdr_info *object, const void *address) {
    return segment_at(object, PT_LOAD, (ElfW(Addr))address) != NULL;
}

static ElfW(Dyn) * dynamic_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_DYNAMIC)
            continue;
        ElfW(Dyn) *entry = pointer_to(object->dlpi_addr + segment->p_vaddr);
        const ElfW(Dyn) *end = entry + segment->p_memsz / sizeof *entry;
        for (; entry < end && entry->d_tag != DT_NULL; entry++) {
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

/* Returns NULL if the table is absent or lies outside the object. The loader has added the load
 * address to such an entry, except in a read-only dynamic section such as the vDSO's. */
static const void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = dynamic_entry(object, tag);
    if (!entry)
        return NULL;
    ElfW(Addr) address = entry->d_un.d_ptr;
    if (!object_contains(object, pointer_to(address)) &&
        !(segment_at(object, PT_DYNAMIC, (ElfW(Addr))entry)->p_flags & PF_W))
        address += object->dlpi_addr;
    return object_contains(object, pointer_to(address)) ? pointer_to(address) : NULL;
}

const char *object_name(const struct dl_phdr_info *object) {
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t soname = dynamic_number(object, DT_SONAME);
    return names && soname ? names + soname : basename(object->dlpi_name);
}

/* A bucket holds the index of its first symbol, or 0. From `first_hashed` on, each symbol has its
 * hash in `chains`, with the lowest bit set if the symbol is the last of its bucket. */
struct gnu_hash {
    uint32_t bucket_count, first_hashed;
    const uint32_t *buckets, *chains;
};

static struct gnu_hash gnu_hash_at(const uint32_t *header) {
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(header + 4) + header[2]);
    return (struct gnu_hash){header[0], header[1], buckets, buckets + header[0]};
}

/* A GNU hash table has no count. The last symbol is the end of the chain that starts highest. */
static size_t count_by_gnu_hash(struct gnu_hash table) {
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = table.buckets[i] > last ? table.buckets[i] : last;
    if (last == 0)
        return table.first_hashed;
    while (!(table.chains[last - table.first_hashed] & 1))
        last++;
    return last + 1;
}

struct symbol_table object_symbols(const struct dl_phdr_info *object) {
    const uint32_t *hash = dynamic_table(object, DT_HASH);
    const uint32_t *gnu_hash = dynamic_table(object, DT_GNU_HASH);
    struct symbol_table table = {dynamic_table(object, DT_SYMTAB), dynamic_table(object, DT_STRTAB),
                                 0};
    if (table.symbols && table.names)
        table.count = hash ? hash[1] : gnu_hash ? count_by_gnu_hash(gnu_hash_at(gnu_hash)) : 0;
    return table;
}

static uint32_t gnu_hash_of(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash;
}

static void *definition_in(const struct link_map *map, const char *name) {
    ElfW(Addr) hash_table = map_dynamic_value(map, DT_GNU_HASH);
    if (hash_table == 0)
        return NULL;
    /* The loader leaves offsets, and not addresses, in a read-only dynamic section. */
    ElfW(Addr) base = hash_table < map->l_addr ? map->l_addr : 0;
    struct gnu_hash table = gnu_hash_at(pointer_to(base + hash_table));
    const ElfW(Sym) *symbols = pointer_to(base + map_dynamic_value(map, DT_SYMTAB));
    const char *names = pointer_to(base + map_dynamic_value(map, DT_STRTAB));
    uint32_t hash = gnu_hash_of(name);
    uint32_t index = table.bucket_count ? table.buckets[hash % table.bucket_count] : 0;
    for (bool is_last = index == 0; !is_last; index++) {
        uint32_t link = table.chains[index - table.first_hashed];
        const ElfW(Sym) *symbol = &symbols[index];
        if ((link | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF &&
            ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            strcmp(names + symbol->st_name, name) == 0)
            return pointer_to(map->l_addr + symbol->st_value);
        is_last = link & 1;
    }
    return NULL;
}

void *next_definition(const char *name) {
    bool is_after_dropin = false;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        void *found = is_after_dropin ? definition_in(map, name) : NULL;
        if (found)
            return found;
        is_after_dropin |= map->l_ld == _DYNAMIC;
    }
    return NULL;
}

/* Code is never made writable, as a hardened system would not let it become executable again.
 * Changing the initial value of a thread-local variable is useless, as threads have copied it. */
static bool can_write_word(const struct dl_phdr_info *object, ElfW(Addr) address) {
    size_t page_size = (size_t)getpagesize();
    const ElfW(Phdr) *load = segment_at(object, PT_LOAD, address);
    const ElfW(Phdr) *locals = segment_at(object, PT_TLS, address);
    return load && (load->p_flags & PF_W) && address % page_size <= page_size - sizeof address &&
           !(locals && address - (object->dlpi_addr + locals->p_vaddr) < locals->p_filesz);
}

/* The loader has made read-only each page that ends within the RELRO segment. */
static bool write_word(const struct dl_phdr_info *object, ElfW(Addr) address, const void *value) {
    size_t page_size = (size_t)getpagesize();
    ElfW(Addr) page = address - address % page_size;
    bool is_protected = segment_at(object, PT_GNU_RELRO, page + page_size - 1) != NULL;
    if (!can_write_word(object, address) ||
        (is_protected && mprotect(pointer_to(page), page_size, PROT_READ | PROT_WRITE) < 0))
        return false;
    memcpy(pointer_to(address), &value, sizeof value);
    if (is_protected)
        mprotect(pointer_to(page), page_size, PROT_READ);
    return true;
}

bool object_replace_symbols(const struct dl_phdr_info *object, const ElfW(Sym) * symbols) {
    return write_word(object, (ElfW(Addr)) & dynamic_entry(object, DT_SYMTAB)->d_un, symbols);
}

/* A copy relocation moves a library's variable, with any addresses in it, into the executable. */
static size_t bytes_with_addresses(const ElfW(Rela) * relocation, const ElfW(Sym) * symbol) {
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case RELOCATION(GLOB_DAT):
    case RELOCATION(JUMP_SLOT):
    case RELOCATION(IRELATIVE):
    case RELOCATION_ABSOLUTE:
        return sizeof(void *);
    case RELOCATION(COPY):
        return symbol ? symbol->st_size : 0;
    default:
        return 0;
    }
}

static bool rebind_relocation(const struct dl_phdr_info *object, const struct symbol_table *table,
                              const ElfW(Rela) * relocation, const struct rebinding *rebinding) {
    const ElfW(Sym) *symbol =
        table->symbols ? &table->symbols[ELF64_R_SYM(relocation->r_info)] : NULL;
    ElfW(Addr) slot = object->dlpi_addr + relocation->r_offset;
    /* The step is one byte, as a copied variable may be a packed structure. */
    for (size_t left = bytes_with_addresses(relocation, symbol); left >= sizeof(void *);
         left--, slot++) {
        ElfW(Addr) bound;
        memcpy(&bound, pointer_to(slot), sizeof bound);
        if (bound < rebinding->lowest || bound > rebinding->highest)
            continue;
        const char *name = symbol ? table->names + symbol->st_name : "";
        const void *wanted = rebinding->redirect(pointer_to(bound), name, rebinding->context);
        if (wanted && !(rebinding->is_dry_run ? can_write_word(object, slot)
                                              : write_word(object, slot, wanted)))
            return false;
    }
    return true;
}

bool object_rebind(const struct dl_phdr_info *object, const struct rebinding *rebinding) {
    struct symbol_table table = {dynamic_table(object, DT_SYMTAB), dynamic_table(object, DT_STRTAB),
                                 0};
    /* Relative relocations, most of a large library's, come first and bind no symbol: skip them. */
    const struct {
        const ElfW(Rela) * relocations;
        size_t first, bytes;
    } lists[] = {
        {dynamic_table(object, DT_RELA), dynamic_number(object, DT_RELACOUNT),
         dynamic_number(object, DT_RELASZ)},
        {dynamic_table(object, DT_JMPREL), 0, dynamic_number(object, DT_PLTRELSZ)},
    };
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        size_t count = lists[list].relocations ? lists[list].bytes / sizeof(ElfW(Rela)) : 0;
        for (size_t i = lists[list].first; i < count; i++) {
            if (!rebind_relocation(object, &table, &lists[list].relocations[i], rebinding))
                return false;
        }
    }
    return true;
}

/* Slots are found by name, as a slot that is bound lazily does not hold the function's address. */
bool object_replace_imports(const struct dl_phdr_info *object, const struct import *imports,
                            size_t count) {
    const ElfW(Rela) *calls = dynamic_table(object, DT_JMPREL);
    /* A hooked library's symbols lie outside it, where dynamic_table would not give them. */
    const ElfW(Sym) *symbols = pointer_to(dynamic_number(object, DT_SYMTAB));
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t call_count = calls && names ? dynamic_number(object, DT_PLTRELSZ) / sizeof *calls : 0;
    bool has_first = false;
    for (const ElfW(Rela) *call = calls; call_count > 0; call++, call_count--) {
        const char *name = names + symbols[ELF64_R_SYM(call->r_info)].st_name;
        for (size_t i = 0; i < count; i++) {
            if (strcmp(name, imports[i].name) != 0)
                continue;
            if (!write_word(object, object->dlpi_addr + call->r_offset, imports[i].replacement))
                return false;
            has_first |= i == 0;
        }
    }
    return has_first;
}
