/*
 * Two changes reach every caller of a library that has just been loaded:
 *
 * - The library gets a copy of its symbol table in which the hooked functions have the addresses of
 *   thunks. That covers dlsym, dlvsym, lazy binding and all objects that are loaded later.
 * - Addresses that the loader has already bound are replaced in the objects that hold them.
 *
 * A caller that was missed would read results from a program that the real library never compiled.
 * So unless both changes succeed, the thunks only pass calls on.
 */
#include "client/dropin/loader/libraries.h"

#include <errno.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include "client/dropin/loader/thunks.h"
#include "util/span.h"

enum { MOST_LIBRARIES = 256, MOST_SYMBOLS = 16384 };

struct library {
    struct hooked_library shared;
    const ElfW(Sym) * original, *copy;
    ElfW(Addr) base;
    bool awaits_confirmation;
};

/*
 * All of this is static, as the program's allocator may not have run its constructor yet. That also
 * puts the copied symbols above the library in the usual layout of memory, which matters to tools
 * that take a table below an object's load address for an offset.
 */
static struct library libraries[MOST_LIBRARIES];
static ElfW(Sym) symbols[MOST_SYMBOLS];
static struct hook hooks[MOST_HOOKS];
static struct { size_t index, bytes; } symbol_of_hook[MOST_HOOKS];
static size_t libraries_used, symbols_used;
static atomic_size_t hooks_used; /* dladdr reads the hooks below this count with no lock */

bool thunks_save_wide_vectors;

static bool has_wide_vectors(void) {
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
#else
    return getauxval(AT_HWCAP) & HWCAP_SVE;
#endif
}

bool thunk_dispatch(unsigned index, void *const *args, int *result, void **real) {
    const struct hook *hook = &hooks[index];
    int error = errno;
    bool is_answered =
        hook->library->is_complete && hook->library->interposer->answer(hook, args, result);
    *real = hook->real;
    errno = error;
    return is_answered;
}

static const void *thunk_of(const struct hook *hook) {
    return thunks + (hook - hooks) * THUNK_BYTES;
}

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

static bool rebind_callers(const struct hooked_library *library, size_t first_new, bool is_trial) {
    struct rebinding rebinding = {UINTPTR_MAX, 0, redirect_to_thunk, library, is_trial};
    for (size_t i = 0; i < library->hook_count; i++) {
        uintptr_t real = (uintptr_t)library->hooks[i].real;
        rebinding.lowest = real < rebinding.lowest ? real : rebinding.lowest;
        rebinding.highest = real > rebinding.highest ? real : rebinding.highest;
    }
    return dl_iterate_phdr(rebind_object, &(struct walk){first_new, rebinding}) == 0;
}

/* Fills the free space with the library's copy of `table` and its hooks, but does not claim it. */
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
        hooks[next] = (struct hook){name, pointer_to(base + copy[i].st_value), &library->shared};
        symbol_of_hook[next].index = i;
        symbol_of_hook[next].bytes = copy[i].st_size;
        copy[i].st_value = (ElfW(Addr))thunk_of(&hooks[next]) - base;
    }
    return library->shared.hook_count > 0;
}

void library_hook(const struct dl_phdr_info *object, const struct interposer *interposer,
                  size_t first_new) {
    struct symbol_table table = object_symbols(object);
    if (libraries_used == MOST_LIBRARIES || table.count > MOST_SYMBOLS - symbols_used)
        return;
    struct library *library = &libraries[libraries_used];
    *library = (struct library){.shared = {.interposer = interposer,
                                           .path = object->dlpi_name,
                                           .hooks = &hooks[hooks_used]},
                                .original = table.symbols,
                                .copy = &symbols[symbols_used],
                                .base = object->dlpi_addr};
    if (!prepare_hooks(library, &table) || !rebind_callers(&library->shared, first_new, true))
        return;
    if (libraries_used == 0)
        thunks_save_wide_vectors = has_wide_vectors();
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
    /* An earlier load may have lain at the same address, so only the latest can be this object. */
    for (size_t i = libraries_used; i-- > 0;) {
        if (libraries[i].base == object->dlpi_addr) {
            libraries[i].shared.is_complete |= libraries[i].awaits_confirmation;
            libraries[i].awaits_confirmation = false;
            break;
        }
    }
    return 1;
}

void library_confirm(const void *address) {
    bool is_any_waiting = false;
    for (size_t i = 0; i < libraries_used; i++)
        is_any_waiting |= libraries[i].awaits_confirmation;
    if (is_any_waiting)
        dl_iterate_phdr(confirm_if_loaded, (void *)address);
}

bool hooked_function_at(const void *address, struct hooked_function *found) {
    for (size_t i = hooks_used; i-- > 0;) {
        const struct hook *hook = &hooks[i];
        bool is_thunk = (uintptr_t)address - (uintptr_t)thunk_of(hook) < THUNK_BYTES;
        if (!is_thunk && (uintptr_t)address - (uintptr_t)hook->real >= symbol_of_hook[i].bytes)
            continue;
        const struct library *library = CONTAINER_OF(hook->library, struct library, shared);
        const ElfW(Sym) *table = is_thunk ? library->copy : library->original;
        *found = (struct hooked_function){hook, is_thunk ? thunk_of(hook) : hook->real,
                                          &table[symbol_of_hook[i].index], library->copy};
        return true;
    }
    return false;
}
