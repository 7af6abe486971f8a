/* Reads and changes the dynamic tables of an object that the loader has mapped and relocated. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbol_table {
    const ElfW(Sym) * symbols;
    const char *names;
    size_t count;
};

static inline void *pointer_to(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): the loader gives integers
}

/* The value of an entry of the dynamic section, or 0 if there is none. */
static inline ElfW(Addr) map_dynamic_value(const struct link_map *map, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    }
    return 0;
}

/* A bucket holds the index of its first symbol, or 0. From `first_hashed` on, each symbol has its
 * hash in `chains`, with the lowest bit set if the symbol is the last of its bucket. */
struct gnu_hash {
    uint32_t bucket_count, first_hashed;
    const uint32_t *buckets, *chains;
};

struct gnu_hash gnu_hash_at(const uint32_t *header);

bool object_contains(const struct dl_phdr_info *object, const void *address);

/* The soname, or else the last part of the path. */
const char *object_name(const struct dl_phdr_info *object);

/* Empty if the object has none, or if object_replace_symbols has already replaced it. */
struct symbol_table object_symbols(const struct dl_phdr_info *object);

/* Has the loader read `symbols`, which must last, in place of the object's own table. */
bool object_replace_symbols(const struct dl_phdr_info *object, const ElfW(Sym) * symbols);

struct rebinding {
    ElfW(Addr) lowest, highest; /* addresses outside this range stay as they are */
    /* The address to store in place of `bound`, or NULL to leave it. `name` is the symbol that the
     * object asked for, which may be empty, or a variable that holds the address. */
    const void *(*redirect)(const void *bound, const char *name, const void *context);
    const void *context;
    bool is_trial; /* nothing is written */
};

/* Redirects the addresses that the loader has bound in the object. False if an address that has to
 * change cannot be written. */
bool object_rebind(const struct dl_phdr_info *object, const struct rebinding *rebinding);

struct import {
    const char *name;
    void *replacement;
};

/* Changes which functions the object reaches when it calls those of other libraries. False if it
 * does not import the first of the names, or if an address could not be changed. */
bool object_replace_imports(const struct dl_phdr_info *object, const struct import *imports,
                            size_t count);
