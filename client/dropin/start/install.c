/*
 * Notices when a program loads NVRTC or nvJitLink, however it does so, and has the library hooked.
 * "The loader" is ld.so, and an "object" is an executable or shared library that it has loaded.
 *
 * The drop-in is preloaded, but exports no name of those libraries and wraps neither dlopen nor
 * dlsym. So a program finds exactly the libraries and symbols that it would find without kcache.
 *
 * The drop-in learns of new objects through __gmon_start__. The start-up code of every shared
 * object calls that function, if any loaded object defines it. The call comes after the loader has
 * relocated all the objects of a load, and before the calling object's constructors. So at the
 * first such call of a load, no code can have copied an address of the new library's, and
 * loader/libraries.c can redirect every caller.
 *
 * That call may go to another definition instead, such as a profiler's. The drop-in then first sees
 * the library during a later load, when the program may hold addresses that cannot be found. Hooks
 * therefore answer only once they are confirmed: the library's own start-up code has called
 * __gmon_start__ here, which proves that they were installed in time.
 */
#include <errno.h>

#include "client/dropin/loader/libraries.h"
#include "client/dropin/triton.h"
#include "util/span.h"

static const struct interposer *const interposers[] = {&nvrtc_interposer, &jitlink_interposer};

/* These change only inside dl_iterate_phdr, whose lock keeps other threads out. */
static unsigned long long loads_seen;
static void (*next_gmon_start)(void);

/* A pass over the loader's list of objects, to which each load appends. Positions count from 0. */
struct object_scan {
    const void *caller;
    size_t count, position_of_caller;
    size_t first_new, position;
};

static int count_object(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct object_scan *scan = data;
    if (object_contains(object, scan->caller))
        scan->position_of_caller = scan->count;
    scan->count++;
    return 0;
}

static int hook_if_wanted(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct object_scan *scan = data;
    if (scan->position++ < scan->first_new)
        return 0;
    struct span name = span_text(object_name(object));
    triton_notice_object(name.data);
    for (size_t i = 0; i < COUNT_OF(interposers); i++) {
        if (span_starts_with(name, span_text(interposers[i]->library_prefix)))
            libraries_hook(object, interposers[i], scan->first_new);
    }
    return 0;
}

static void hook_new_objects(unsigned long long loads, const void *caller) {
    struct object_scan scan = {.caller = caller};
    dl_iterate_phdr(count_object, &scan);
    /* `loads` counts failed loads too, so a few old objects may be looked at again. */
    scan.first_new = loads - loads_seen < scan.count ? scan.count - (loads - loads_seen) : 0;
    /* dlopen keeps other threads out until its constructors have run, but the start of a program
     * does not. If the caller is old, another thread may still be relocating the new objects. */
    if (scan.position_of_caller < scan.first_new)
        return;
    if (loads_seen == 0)
        *(void **)&next_gmon_start = next_definition("__gmon_start__");
    loads_seen = loads;
    dl_iterate_phdr(hook_if_wanted, &scan);
}

static int notice_start_up(struct dl_phdr_info *first, size_t size, void *caller) {
    (void)size;
    if (first->dlpi_adds != loads_seen)
        hook_new_objects(first->dlpi_adds, caller);
    libraries_confirm(caller);
    return 1;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the toolchain chose the name
EXPORTED void __gmon_start__(void);

EXPORTED void __gmon_start__(void) {
    int error = errno;
    dl_iterate_phdr(notice_start_up, __builtin_return_address(0));
    triton_start_if_noticed();
    errno = error;
    if (next_gmon_start)
        next_gmon_start();
}
// NOLINTEND(bugprone-reserved-identifier)
