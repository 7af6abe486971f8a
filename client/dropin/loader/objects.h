/*
 * Reads and changes the dynamic tables of an object: an executable or shared library that the
 * loader (ld.so) has mapped and relocated.
 *
 * An object's symbol table says what it exports, and the loader consults that for every later
 * lookup. Its relocations say where the loader has stored the address of each thing that it
 * imports. Hooking a function takes both: a replaced symbol table catches the lookups to come, and
 * rebinding rewrites the addresses that are already stored.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* Marks a function that the loader must find. For the drop-in, dropin.map has to list it too. */
#define EXPORTED __attribute__((visibility("default")))

struct symbol_table {
    const ElfW(Sym) * symbols;
    const char *names;
    size_t count;
};

static inline void *pointer_to(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): the loader gives integers
}

/* Returns the value of an entry of the dynamic section, or 0 if there is none. */
static inline ElfW(Addr) map_dynamic_value(const struct link_map *map, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    }
    return 0;
}

/* Returns the function `name` of the first object after the drop-in that has one, or NULL. Unlike
 * dlsym with RTLD_NEXT, it leaves a pending dlerror alone and cannot be misled by a wrapper of
 * dlsym. It takes no lock: call it inside dl_iterate_phdr, or for a name that libc defines, as the
 * objects up to libc are never unloaded. */
void *next_definition(const char *name);

bool object_contains(const struct dl_phdr_info *object, const void *address);

/* Returns the soname, or else the last part of the path. */
const char *object_name(const struct dl_phdr_info *object);

/* The table is empty if the object has none, or if object_replace_symbols has replaced it. */
struct symbol_table object_symbols(const struct dl_phdr_info *object);

/* Makes the loader use `symbols`, which must never be freed, in place of the object's own table. */
bool object_replace_symbols(const struct dl_phdr_info *object, const ElfW(Sym) * symbols);

struct rebinding {
    ElfW(Addr) lowest, highest; /* addresses outside this range stay as they are */
    /* Returns the address to store in place of `bound`, or NULL to leave it. `name` is the symbol
     * that the object asked for. It may be empty, or name a variable that holds the address. */
    const void *(*redirect)(const void *bound, const char *name, const void *context);
    const void *context;
    bool is_dry_run; /* only checks that every address could be written */
};

/* Redirects the addresses that the loader has bound in the object. False if an address that has to
 * change cannot be written. */
bool object_rebind(const struct dl_phdr_info *object, const struct rebinding *rebinding);

struct import {
    const char *name;
    void *replacement;
};

/* Sends the object's calls of the named functions to their replacements. False if the object does
 * not import the first of the names, or if an address could not be changed. */
bool object_replace_imports(const struct dl_phdr_info *object, const struct import *imports,
                            size_t count);
