/*
 * glibc usually sizes the static thread-local storage after it has loaded a program's libraries.
 * When LD_AUDIT names anything, it allocates that storage first, before any audit library runs, and
 * the libraries must fit in a small reserve. Nothing can enlarge the storage afterwards, as its
 * size is private to the loader and the thread pointer already points into it. So a program that
 * links jemalloc, which needs 2.6 KiB, would die before main.
 *
 * The only cure is to execute the program again without the LD_AUDIT entry. None of the program's
 * code has run by then. The new process does not load this library, so it happens at most once.
 */
#include "client/dropin/audit/restart.h"

#include <fcntl.h>

#include "client/dropin/audit/no_libc.h"

enum {
    /* The reserve that every glibc leaves. One part of it has a tunable. */
    RESERVE_BYTES = 1664,
    USUAL_TUNABLE_BYTES = 512,
    /* Linux allows no more than this for the arguments, and the pointers to them. */
    MOST_ARGUMENT_BYTES = 6 << 20,
};

/* The number of bytes read. */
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
        for (const char *at = after(*environment, "GLIBC_TUNABLES="); at && *at; at++) {
            const char *digit = after(at, "glibc.rtld.optional_static_tls=");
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
    if (read_file(path, 0, start, 2) != 2 || !after(start, "#!"))
        return arguments;
    for (char **argument = arguments + 1; *argument; argument++) {
        if (after(*argument, path) && after(path, *argument))
            return argument;
    }
    return arguments;
}

void restart_if_out_of_room(const struct link_map *library, char **environment) {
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
    /* The same path gives the same process name. It is gone if it named a descriptor. */
    system_call(SYS_execve, (long)path, (long)without_interpreter(arguments, path),
                (long)environment, 0);
    system_call(SYS_execve, (long)"/proc/self/exe", (long)arguments, (long)environment, 0);
}
