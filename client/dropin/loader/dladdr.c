/*
 * Programs find the toolkit's folder by asking dladdr about one of NVRTC's functions. The address
 * that they hold is a thunk's, so the loader alone would name the drop-in.
 */
#include <dlfcn.h>

#include "client/dropin/loader/exports.h"
#include "client/dropin/loader/libraries.h"

static int next_dladdr(const void *address, Dl_info *info) {
    static int (*_Atomic next)(const void *, Dl_info *);
    if (!next)
        next = (int (*)(const void *, Dl_info *))next_definition("dladdr");
    return next ? next(address, info) : 0;
}

static int next_dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    static int (*_Atomic next)(const void *, Dl_info *, void **, int);
    if (!next)
        next = (int (*)(const void *, Dl_info *, void **, int))next_definition("dladdr1");
    return next ? next(address, info, extra, flags) : 0;
}

/* False if the address belongs to no hooked function of a library that is still loaded. */
static bool describe(const void *address, Dl_info *info, void **extra, int flags) {
    struct hooked_function function;
    struct link_map *map = NULL;
    Dl_info found;
    if (!hooked_function_at(address, &function) ||
        !next_dladdr1(function.hook->real, &found, (void **)&map, RTLD_DL_LINKMAP) ||
        pointer_to(map_dynamic_value(map, DT_SYMTAB)) != function.table)
        return false;
    *info = found;
    info->dli_sname = function.hook->name;
    info->dli_saddr = (void *)function.start;
    if (flags == RTLD_DL_SYMENT)
        *extra = (void *)function.symbol;
    else if (flags == RTLD_DL_LINKMAP)
        *extra = map;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED int dladdr(const void *address, Dl_info *info) {
    return describe(address, info, NULL, 0) ? 1 : next_dladdr(address, info);
}

EXPORTED int dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    return describe(address, info, extra, flags) ? 1 : next_dladdr1(address, info, extra, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
