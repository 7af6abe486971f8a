/* Hooks a library that has just been loaded. Call these only inside dl_iterate_phdr, whose lock
 * keeps other threads out. */
#pragma once

#include "client/dropin/hooks.h"
#include "client/dropin/loader/objects.h"

/* Sends the library's callers to thunks, if it can. Only the objects from position `first_new` of
 * the loader's list can have been bound to the library yet. */
void libraries_hook(const struct dl_phdr_info *object, const struct interposer *interposer,
                    size_t first_new);

/* Lets the hooks of the library that contains `address` answer. Until then they pass calls on. */
void libraries_confirm(const void *address);
