#include "client/dropin/loader/exports.h"

#include <string.h>

#include "client/dropin/loader/objects.h"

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
