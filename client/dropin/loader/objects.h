/* Reads and changes the dynamic tables of an object that the loader has mapped and relocated. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct symbol_table {
    const ElfW(Sym) * symbols;
    const char *names;
    size_t count;
};

/* The soname, or else the last part of the path. */
const char *object_name(const struct dl_phdr_info *object);

/* Empty if the object has none, or if object_replace_symbols has already replaced it. */
struct symbol_table object_symbols(const struct dl_phdr_info *object);

/* Has the loader read `symbols`, which must last, in place of the object's own table. */
bool object_replace_symbols(const struct dl_phdr_info *object, const ElfW(Sym) * symbols);

/* Passes each address that the loader has bound in the object to `redirect`, and stores what that
 * returns. False if one that had to change could not be written. */
bool object_rebind(const struct dl_phdr_info *object, void *(*redirect)(void *bound, void *context),
                   void *context);
