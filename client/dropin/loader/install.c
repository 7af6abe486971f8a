/*
 * Installs the hooks when a program loads NVRTC or nvJitLink, however it does so.
 *
 * The drop-in is preloaded, but exports no name of those libraries and wraps neither dlopen nor
 * dlsym. So a program finds exactly the libraries and symbols that it finds alone.
 *
 * It learns of new libraries through __gmon_start__. The start-up code that the toolchain puts in
 * every shared object calls that function if any loaded object defines it, after the loader has
 * relocated everything that is being loaded, and before the object's constructors. At that moment
 * no code can have copied an address of the new library's, and two changes reach every caller:
 *
 * - The library gets a copy of its symbol table in which the hooked functions have the addresses of
 *   thunks. That covers dlsym, dlvsym, lazy binding and all objects that are loaded later.
 * - Addresses that the loader has already bound are replaced in the objects that hold them.
 *
 * A caller that was missed would read results from a program that the real library never compiled.
 * So unless both changes succeed, the thunks only pass calls on.
 */
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "client/dropin/hooks.h"
#include "client/dropin/loader/objects.h"
#include "client/dropin/loader/thunks.h"
#include "proto/span.h"

#define EXPORTED __attribute__((visibility("default")))

static const struct interposer *const interposers[] = {&nvrtc_interposer, &jitlink_interposer};

/* These change only inside dl_iterate_phdr, which holds a lock of the loader's. */
static struct hook hooks[MOST_HOOKS];
static size_t hooks_used;
static unsigned long long loads_seen;

bool thunk_dispatch(unsigned index, void *const *args, int *result, void **real) {
    const struct hook *hook = &hooks[index];
    int error = errno;
    bool is_answered =
        hook->library->is_complete && hook->library->interposer->answer(hook, args, result);
    *real = hook->real;
    errno = error;
    return is_answered;
}

static void *thunk_of(const struct hook *hook) {
    return (void *)(thunks + (hook - hooks) * THUNK_BYTES);
}

static void *redirect_to_thunk(void *bound, void *context) {
    const struct hooked_library *library = context;
    for (size_t i = 0; i < library->hook_count; i++) {
        if (library->hooks[i].real == bound)
            return thunk_of(&library->hooks[i]);
    }
    return bound;
}

static int rebind_object(struct dl_phdr_info *object, size_t size, void *library) {
    (void)size;
    return !object_rebind(object, redirect_to_thunk, library);
}

static bool needs_hook(const struct interposer *interposer, const struct symbol_table *table,
                       size_t index) {
    const ElfW(Sym) *symbol = &table->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           interposer->wants(table->names + symbol->st_name);
}

static void hook_library(const struct dl_phdr_info *object, const struct interposer *interposer) {
    struct symbol_table table = object_symbols(object);
    size_t needed = 0;
    for (size_t i = 0; i < table.count; i++)
        needed += needs_hook(interposer, &table, i);
    if (needed == 0 || needed > MOST_HOOKS - hooks_used)
        return;
    /* The program's allocator may not have run its constructor yet. */
    struct hooked_library *library =
        mmap(NULL, sizeof *library + table.count * sizeof(ElfW(Sym)), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (library == MAP_FAILED)
        return;
    *library = (struct hooked_library){.interposer = interposer,
                                       .path = object->dlpi_name,
                                       .hooks = &hooks[hooks_used],
                                       .hook_count = needed};
    ElfW(Sym) *copy = (ElfW(Sym) *)(library + 1);
    for (size_t i = 0; i < table.count; i++) {
        copy[i] = table.symbols[i];
        if (!needs_hook(interposer, &table, i))
            continue;
        struct hook *hook = &hooks[hooks_used++];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
        void *real = (void *)(object->dlpi_addr + copy[i].st_value);
        *hook = (struct hook){table.names + copy[i].st_name, real, library};
        copy[i].st_value = (ElfW(Addr))thunk_of(hook) - object->dlpi_addr;
    }
    library->is_complete =
        object_replace_symbols(object, copy) && dl_iterate_phdr(rebind_object, library) == 0;
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *is_first) {
    (void)size;
    if (*(bool *)is_first && object->dlpi_adds == loads_seen)
        return 1;
    *(bool *)is_first = false;
    loads_seen = object->dlpi_adds;
    struct span name = span_text(object_name(object));
    for (size_t i = 0; i < COUNT_OF(interposers); i++) {
        if (span_starts_with(name, span_text(interposers[i]->library_prefix)))
            hook_library(object, interposers[i]);
    }
    return 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the toolchain chose the name
EXPORTED void __gmon_start__(void);

EXPORTED void __gmon_start__(void) {
    int error = errno;
    dl_iterate_phdr(visit_object, &(bool){true});
    errno = error;
}
// NOLINTEND(bugprone-reserved-identifier)
