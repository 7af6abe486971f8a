/*
 * How calls to NVRTC reach the drop-in.
 *
 * libkcache-dropin.so is preloaded, so it shares the program's libc, but it exports no name of
 * NVRTC's: a program that looks for NVRTC finds the real one or none. libkcache-audit.so is told by
 * the loader of each library that it maps. In a libnvrtc it points the symbols at the drop-in's
 * thunks, before anything is bound to them. So linked calls, function pointers and dlsym all lead
 * there, which the loader's la_symbind would not ensure: it misses a function whose address is
 * taken.
 */
#pragma once

#include <link.h>

#define DROPIN_LIBRARY "libkcache-dropin.so"
#define AUDIT_LIBRARY "libkcache-audit.so"

/* A thunk's name ends in two hex digits, the index of its hook. */
#define THUNK_PREFIX "kcache_dropin_thunk_"
#define HOOKS_SYMBOL "kcache_dropin_hooks"

/* Enough to load NVRTC ten times over. Any after that is left as it is. */
enum { MOST_HOOKS = 256 };

struct hook {
    const char *name;
    ElfW(Addr) real;
    struct link_map *library;
    unsigned first; /* of the hooks of that library, which follow one another */
};

/* The audit library fills these in, perhaps before the drop-in is relocated. */
extern struct hook kcache_dropin_hooks[MOST_HOOKS];

/* What `kcache run` and the drop-in share, through the environment. */
#define TALLY_VARIABLE "KCACHE_TALLY" /* a file, to which each compile adds a struct tally */
#define QUIET_VARIABLE "KCACHE_QUIET"

struct tally {
    uint64_t compiles, hits, bypassed, saved_us;
};
