/*
 * How calls to NVRTC and nvJitLink reach the drop-in.
 *
 * A hook is one exported function of such a library, whose callers are sent to the drop-in first.
 * An interposer is the drop-in's code for one kind of library: it says which functions it wants
 * hooked, and answers the calls that it can. loader/ installs the hooks and knows nothing of CUDA.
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

/* One load of one library. It is never freed, but `path` and its hooks are only valid while the
 * library stays loaded. */
struct hooked_library {
    const struct interposer *interposer;
    const char *path; /* as the loader has it, which may be relative to an earlier directory */
    const struct hook *hooks;
    size_t hook_count;
    bool is_complete;    /* no caller can reach a hooked function but through its hook */
    void *_Atomic state; /* for the interposer; NULL at first */
};

struct interposer {
    const char *library_prefix; /* of the library's soname or file name */
    bool (*wants)(const char *symbol);
    /*
     * Called for each call of a hooked function, with the caller's first integer arguments. True,
     * with `*result` set, if it has answered. Otherwise the real function is then entered with the
     * registers, the stack and errno as the caller left them.
     */
    bool (*answer)(const struct hook *hook, void *const args[HOOK_ARGUMENTS], int *result);
};

extern const struct interposer nvrtc_interposer, jitlink_interposer;
