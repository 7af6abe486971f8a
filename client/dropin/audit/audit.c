/*
 * libkcache-audit.so, which the settings of release 0.3 name in LD_AUDIT. It hooks nothing. Any
 * audit library changes how the loader starts a program, so this one takes itself out of the
 * environment, and the program's children start as they do under the present settings.
 */
#include "client/dropin/audit/no_libc.h"
#include "client/dropin/audit/restart.h"
#include "client/dropin/loader/exports.h"
#include "proto/dropin.h"

/* NULL unless this library has removed an entry from it. */
static char **changed_environment;
static bool is_starting, has_started;

static size_t entry_size(const char *entry) {
    size_t size = 0;
    while (entry[size] && entry[size] != ':')
        size++;
    return size;
}

static bool is_own_entry(const char *entry, size_t size) {
    const char *name = entry + size;
    while (name > entry && name[-1] != '/')
        name--;
    return after(name, AUDIT_LIBRARY) == entry + size;
}

/* A copy of the variable that has only the other entries of `list`; NULL if those are all of it. */
static char *without_own_entries(const char *variable, const char *list) {
    const char *end = list;
    while (*end)
        end += entry_size(end) + (*end == ':');
    char *copy = allocate((size_t)(end - variable) + 1), *out = copy;
    bool has_removed = false, has_kept = false;
    if (!copy)
        return NULL;
    while (variable < list)
        *out++ = *variable++;
    for (const char *entry = list; entry < end; entry += entry_size(entry) + 1) {
        size_t size = entry_size(entry);
        if (size == 0 || is_own_entry(entry, size)) {
            has_removed |= size > 0;
            continue;
        }
        if (has_kept)
            *out++ = ':';
        for (size_t i = 0; i < size; i++)
            *out++ = entry[i];
        has_kept = true;
    }
    return has_removed ? copy : NULL;
}

/*
 * The text is copied, as the loader is still reading the original, and `kcache doctor` looks for it
 * in /proc. A variable with no entry left stays, empty, which the loader takes as unset. Removing
 * it would mislead run-times, such as Go's, that find the auxiliary vector by where the array ends.
 */
__attribute__((constructor)) static void leave_environment(int count, char **arguments,
                                                           char **environment) {
    (void)count, (void)arguments;
    for (char **variable = environment; *variable; variable++) {
        const char *list = after(*variable, "LD_AUDIT=");
        char *shorter = list ? without_own_entries(*variable, list) : NULL;
        if (shorter) {
            *variable = shorter;
            changed_environment = environment;
        }
    }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
    (void)cookie;
    is_starting |= space == LM_ID_BASE;
    if (space == LM_ID_BASE && !has_started && changed_environment)
        restart_if_out_of_room(map, changed_environment);
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned activity) {
    (void)cookie;
    has_started |= is_starting && activity == LA_ACT_CONSISTENT;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
