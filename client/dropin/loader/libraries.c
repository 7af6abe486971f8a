/*
 * Two changes send every caller of a newly loaded library to the thunks (thunks.h):
 *
 * - The library gets a copy of its symbol table in which the hooked functions have the addresses of
 *   thunks. That covers dlsym, dlvsym, lazy binding and all objects that are loaded later.
 * - Addresses that the loader has already bound are rebound: replaced in the objects that hold
 *   them.
 *
 * A caller that was missed would ask the real library for the results of a compile that it never
 * did. So unless both changes succeed, the thunks only pass calls on.
 *
 * dladdr is wrapped too. Programs find the toolkit's folder by asking it about one of NVRTC's
 * functions. The address that they hold is a thunk's, so libc alone would name the drop-in.
 */
#include "client/dropin/loader/libraries.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "client/dropin/loader/thunks.h"
#include "util/span.h"

enum { MOST_LIBRARIES = 256, MOST_SYMBOLS = 16384 };

struct library {
    struct hooked_library shared;
    const ElfW(Sym) * original, *copy;
    ElfW(Addr) base;
    bool awaits_confirmation;
};

/* All of this is static, as the program's allocator may not have run its constructor yet. In the
 * usual layout of memory that also puts the copied symbols above the library, which matters to
 * tools that mistake a table's address for an offset if it is below the object's load address. */
static struct library libraries[MOST_LIBRARIES];
static ElfW(Sym) symbols[MOST_SYMBOLS];
static struct { size_t index, bytes; } symbol_of_hook[MOST_HOOKS];
static size_t libraries_used, symbols_used;
static atomic_size_t hooks_used; /* dladdr reads the hooks below this count with no lock */

/* Several names may share one address, and then the caller gets the hook of the name it used. */
static const void *redirect_to_thunk(const void *bound, const char *name, const void *context) {
    const struct hooked_library *library = context;
    const struct hook *chosen = NULL;
    for (size_t i = 0; i < library->hook_count; i++) {
        const struct hook *hook = &library->hooks[i];
        if (hook->real == bound && (!chosen || strcmp(hook->name, name) == 0))
            chosen = hook;
    }
    return chosen ? thunk_of(chosen) : NULL;
}

struct walk {
    size_t to_skip;
    struct rebinding rebinding;
};

static int rebind_object(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct walk *walk = data;
    if (walk->to_skip == 0)
        return !object_rebind(object, &walk->rebinding);
    walk->to_skip--;
    return 0;
}

static bool rebind_callers(const struct hooked_library *library, size_t first_new,
                           bool is_dry_run) {
    struct rebinding rebinding = {UINTPTR_MAX, 0, redirect_to_thunk, library, is_dry_run};
    for (size_t i = 0; i < library->hook_count; i++) {
        uintptr_t real = (uintptr_t)library->hooks[i].real;
        rebinding.lowest = real < rebinding.lowest ? real : rebinding.lowest;
        rebinding.highest = real > rebinding.highest ? real : rebinding.highest;
    }
    return dl_iterate_phdr(rebind_object, &(struct walk){first_new, rebinding}) == 0;
}

/* Writes the library's hooks and its copy of `table` into the unused part of the static arrays. The
 * caller raises the counts only once the library is hooked. */
static bool prepare_hooks(struct library *library, const struct symbol_table *table) {
    ElfW(Addr) base = library->base;
    ElfW(Sym) *copy = &symbols[symbols_used];
    for (size_t i = 0; i < table->count; i++) {
        copy[i] = table->symbols[i];
        const char *name = table->names + copy[i].st_name;
        int type = ELF64_ST_TYPE(copy[i].st_info);
        if (copy[i].st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC) ||
            !library->shared.interposer->wants(name))
            continue;
        /* The symbol of an indirect function is not the address that its callers get. */
        size_t next = hooks_used + library->shared.hook_count++;
        if (next == MOST_HOOKS || type == STT_GNU_IFUNC)
            return false;
        thunk_hooks[next] =
            (struct hook){name, pointer_to(base + copy[i].st_value), &library->shared};
        symbol_of_hook[next].index = i;
        symbol_of_hook[next].bytes = copy[i].st_size;
        copy[i].st_value = (ElfW(Addr))thunk_of(&thunk_hooks[next]) - base;
    }
    return library->shared.hook_count > 0;
}

void libraries_hook(const struct dl_phdr_info *object, const struct interposer *interposer,
                    size_t first_new) {
    struct symbol_table table = object_symbols(object);
    if (libraries_used == MOST_LIBRARIES || table.count > MOST_SYMBOLS - symbols_used)
        return;
    struct library *library = &libraries[libraries_used];
    *library = (struct library){.shared = {.interposer = interposer,
                                           .path = object->dlpi_name,
                                           .hooks = &thunk_hooks[hooks_used]},
                                .original = table.symbols,
                                .copy = &symbols[symbols_used],
                                .base = object->dlpi_addr};
    if (!prepare_hooks(library, &table) || !rebind_callers(&library->shared, first_new, true))
        return;
    if (libraries_used == 0)
        thunks_init();
    if (!object_replace_symbols(object, library->copy))
        return;
    libraries_used++;
    symbols_used += table.count;
    hooks_used += library->shared.hook_count;
    library->awaits_confirmation = rebind_callers(&library->shared, first_new, false);
}

static int confirm_if_loaded(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    if (!object_contains(object, data))
        return 0;
    /* An unloaded library may have had the same address, so only the latest entry counts. */
    for (size_t i = libraries_used; i-- > 0;) {
        if (libraries[i].base == object->dlpi_addr) {
            libraries[i].shared.is_fully_hooked |= libraries[i].awaits_confirmation;
            libraries[i].awaits_confirmation = false;
            break;
        }
    }
    return 1;
}

void libraries_confirm(const void *address) {
    bool is_any_waiting = false;
    for (size_t i = 0; i < libraries_used; i++)
        is_any_waiting |= libraries[i].awaits_confirmation;
    if (is_any_waiting)
        dl_iterate_phdr(confirm_if_loaded, (void *)address);
}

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

/* Answers dladdr from the latest hook whose thunk or real function contains `address`. False if
 * there is none, or if the hook's library has been unloaded and so no longer uses the copy. */
static bool describe(const void *address, Dl_info *info, void **extra, int flags) {
    for (size_t i = hooks_used; i-- > 0;) {
        const struct hook *hook = &thunk_hooks[i];
        bool is_thunk = (uintptr_t)address - (uintptr_t)thunk_of(hook) < THUNK_BYTES;
        if (!is_thunk && (uintptr_t)address - (uintptr_t)hook->real >= symbol_of_hook[i].bytes)
            continue;
        const struct library *library = CONTAINER_OF(hook->library, struct library, shared);
        struct link_map *map = NULL;
        Dl_info found;
        if (!next_dladdr1(hook->real, &found, (void **)&map, RTLD_DL_LINKMAP) ||
            pointer_to(map_dynamic_value(map, DT_SYMTAB)) != library->copy)
            return false;
        *info = found;
        info->dli_sname = hook->name;
        info->dli_saddr = is_thunk ? (void *)thunk_of(hook) : hook->real;
        const ElfW(Sym) *table = is_thunk ? library->copy : library->original;
        if (flags == RTLD_DL_SYMENT)
            *extra = (void *)&table[symbol_of_hook[i].index];
        else if (flags == RTLD_DL_LINKMAP)
            *extra = map;
        return true;
    }
    return false;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED int dladdr(const void *address, Dl_info *info) {
    return describe(address, info, NULL, 0) ? 1 : next_dladdr(address, info);
}

EXPORTED int dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    return describe(address, info, extra, flags) ? 1 : next_dladdr1(address, info, extra, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
