/* The libraries that are hooked, and their hooks. */
#pragma once

#include "client/dropin/hooks.h"
#include "client/dropin/loader/objects.h"

/*
 * These two are called only inside dl_iterate_phdr, whose lock keeps other callers out.
 *
 * library_hook sends the callers of a library to thunks, if it can. Only the objects from position
 * `first_new` of the loader's list can have been bound to the library yet. The thunks pass every
 * call on, until library_confirm is given an address in the library.
 */
void library_hook(const struct dl_phdr_info *object, const struct interposer *interposer,
                  size_t first_new);
void library_confirm(const void *address);

/* A hooked function, as dladdr should describe it. */
struct hooked_function {
    const struct hook *hook;
    const void *start;        /* of the thunk or the real function, whichever was asked about */
    const ElfW(Sym) * symbol; /* the entry that gives that start */
    const ElfW(Sym) * table;  /* the library's symbol table, for as long as it is loaded */
};

/* Finds the latest hook whose thunk or real function holds `address`. The hook's library may have
 * been unloaded since. */
bool hooked_function_at(const void *address, struct hooked_function *found);
