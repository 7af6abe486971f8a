/*
 * libkcache-audit.so exists only because the settings of release 0.3 name it in LD_AUDIT. It hooks
 * nothing. Any audit library changes how the loader starts a program, so this one removes itself
 * from the environment, and the program's children start without it.
 *
 * The program itself may need a restart. glibc usually sizes the static thread-local storage (TLS)
 * after it has loaded a program's libraries. With LD_AUDIT it allocates that storage first, and the
 * libraries must fit in a small reserve. Nothing can enlarge the storage later, as its size is
 * private to the loader and the thread pointer already points into it. A program that links
 * jemalloc, which needs 2.6 KiB, would die before main. So this library executes such a program
 * again, before any of its code has run. The new process lacks the LD_AUDIT entry, so the restart
 * happens at most once.
 */
#include <fcntl.h>

#include "client/dropin/audit/no_libc.h"
#include "proto/dropin.h"

enum {
    /* The TLS reserve that every glibc leaves, and the part of it that a tunable can change. */
    RESERVE_BYTES = 1664,
    USUAL_TUNABLE_BYTES = 512,
    /* Linux allows no more than this for the arguments, and the pointers to them. */
    MOST_ARGUMENT_BYTES = 6 << 20,
};

/* The environment, if this library has removed itself from it; else NULL. */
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
    return skip_prefix(name, AUDIT_LIBRARY) == entry + size;
}

/* Copies the variable, whose value is `list`, without this library. NULL if it is not listed. */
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

/* The variable is copied, as the loader is still reading the original, and `kcache doctor` looks
 * for the original in /proc. A variable with no entry left stays, empty, which the loader takes as
 * unset. Removing it would mislead run-times, such as Go's, that find the auxiliary vector by where
 * the environment's array ends. */
__attribute__((constructor)) static void remove_from_environment(int count, char **arguments,
                                                                 char **environment) {
    (void)count, (void)arguments;
    for (char **variable = environment; *variable; variable++) {
        const char *list = skip_prefix(*variable, "LD_AUDIT=");
        char *shorter = list ? without_own_entries(*variable, list) : NULL;
        if (shorter) {
            *variable = shorter;
            changed_environment = environment;
        }
    }
}

/* Returns the number of bytes read, which is 0 if the file cannot be opened. */
static size_t read_file(const char *path, size_t offset, void *out, size_t size) {
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0), got;
    size_t done = 0;
    while (done < size && (got = system_call(SYS_pread64, fd, (long)out + (long)done,
                                             (long)(size - done), (long)(offset + done))) > 0)
        done += (size_t)got;
    system_call(SYS_close, fd, 0, 0, 0);
    return done;
}

/* The headers are read from the file, as an audit library is not told where they are mapped. */
static size_t static_tls_of(const struct link_map *library) {
    static ElfW(Ehdr) header;
    static ElfW(Phdr) segments[64];
    if (!(map_dynamic_value(library, DT_FLAGS) & DF_STATIC_TLS) ||
        read_file(library->l_name, 0, &header, sizeof header) != sizeof header)
        return 0;
    size_t count =
        read_file(library->l_name, header.e_phoff, segments, sizeof segments) / sizeof *segments;
    for (size_t i = 0; i < count && i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    }
    return 0;
}

static size_t reserve_in(char **environment) {
    size_t tunable = USUAL_TUNABLE_BYTES;
    for (; *environment; environment++) {
        for (const char *at = skip_prefix(*environment, "GLIBC_TUNABLES="); at && *at; at++) {
            const char *digit = skip_prefix(at, "glibc.rtld.optional_static_tls=");
            for (tunable = digit ? 0 : tunable; digit && *digit >= '0' && *digit <= '9'; digit++)
                tunable = tunable * 10 + (size_t)(*digit - '0');
        }
    }
    return RESERVE_BYTES - USUAL_TUNABLE_BYTES + tunable;
}

/* The path and the arguments come from the kernel. The process's own copies lack the loader and its
 * options when the command was `ld.so PROGRAM`. */
static const char *executed_path(void) {
    static ElfW(auxv_t) entries[128];
    size_t count = read_file("/proc/self/auxv", 0, entries, sizeof entries) / sizeof *entries;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].a_type == AT_EXECFN)
            return pointer_to(entries[i].a_un.a_val);
    }
    return NULL;
}

static char **executed_arguments(void) {
    char *text = allocate(MOST_ARGUMENT_BYTES), **arguments = allocate(MOST_ARGUMENT_BYTES);
    size_t size =
        text && arguments ? read_file("/proc/self/cmdline", 0, text, MOST_ARGUMENT_BYTES) : 0;
    for (size_t i = 0, count = 0; i < size; i++) {
        if (i == 0 || text[i - 1] == '\0')
            arguments[count++] = &text[i];
    }
    return size > 0 ? arguments : NULL;
}

/* The kernel has put a script's interpreter before the script's path, and will do so again. */
static char **without_interpreter(char **arguments, const char *path) {
    static char start[3];
    if (read_file(path, 0, start, 2) != 2 || !skip_prefix(start, "#!"))
        return arguments;
    for (char **argument = arguments + 1; *argument; argument++) {
        if (skip_prefix(*argument, path) && skip_prefix(path, *argument))
            return argument;
    }
    return arguments;
}

/* Gets each library that the program starts with. After a restart it does not return. */
static void restart_if_tls_overflows(const struct link_map *library, char **environment) {
    static size_t needed;
    static bool has_tried;
    needed += static_tls_of(library);
    if (has_tried || needed <= reserve_in(environment))
        return;
    has_tried = true;
    const char *path = executed_path();
    char **arguments = executed_arguments();
    if (!path || !arguments)
        return;
    /* The same path gives the same process name, but is gone if it named a descriptor. */
    system_call(SYS_execve, (long)path, (long)without_interpreter(arguments, path),
                (long)environment, 0);
    system_call(SYS_execve, (long)"/proc/self/exe", (long)arguments, (long)environment, 0);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
    (void)cookie;
    is_starting |= space == LM_ID_BASE;
    if (space == LM_ID_BASE && !has_started && changed_environment)
        restart_if_tls_overflows(map, changed_environment);
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned activity) {
    (void)cookie;
    has_started |= is_starting && activity == LA_ACT_CONSISTENT;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
