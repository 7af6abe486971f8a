/*
 * The drop-in is a library that `kcache run` preloads into a host program, to cache the program's
 * NVRTC compiles and nvJitLink links. Start reading here.
 *
 * A hook is one exported function of such a library, whose callers are sent to the drop-in first.
 * The real function is the library's own code for it. An interposer is the drop-in's code for one
 * kind of library (nvrtc/calls.c, jitlink/calls.c): it says which functions it wants hooked, and
 * answers the calls that it can. loader/ installs the hooks and knows nothing of CUDA. A call is
 * served if the interposer answers it from the cache, without the real function.
 *
 * The drop-in must never break its host, so it never exits or aborts. A function that cannot do
 * its job returns false or NULL, and the call goes to the real library. Only code that talks to the
 * daemon or a worker has a kcache_error, whose message may become the process's one warning.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No function that an interposer answers has more arguments, and all are integers or pointers. */
enum { HOOK_ARGUMENTS = 6 };

struct hook {
    const char *name;
    void *real;
    struct hooked_library *library;
};

/* One load of one library. The struct is never freed, but `path` and the hooks are valid only while
 * the library stays loaded. */
struct hooked_library {
    const struct interposer *interposer;
    const char *path; /* as the loader has it, which may be relative to an earlier directory */
    const struct hook *hooks;
    size_t hook_count;
    bool is_fully_hooked; /* no caller can get past the hooks */
    void *_Atomic state;  /* belongs to the interposer; NULL at first */
};

struct interposer {
    const char *library_prefix; /* of the library's soname or file name */
    bool (*wants)(const char *symbol);
    /* Gets each call of a hooked function, with the caller's first integer arguments. Returns true,
     * with `*result` set, if it has answered. Otherwise the real function is entered next, with the
     * registers, the stack and errno as the caller left them. */
    bool (*answer)(const struct hook *hook, void *const args[HOOK_ARGUMENTS], int *result);
};

extern const struct interposer nvrtc_interposer, jitlink_interposer;
