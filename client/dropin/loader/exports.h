/* For the few functions that the drop-in defines in place of another object's; see dropin.map. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/*
 * The function of that name in the first object after the drop-in that has one, or NULL. Unlike
 * dlsym with RTLD_NEXT, this leaves a pending dlerror alone and cannot be led astray by a wrapper
 * of dlsym. It takes no lock: call it inside dl_iterate_phdr, or for a name that libc defines, as
 * the objects up to libc are never unloaded.
 */
void *next_definition(const char *name);
