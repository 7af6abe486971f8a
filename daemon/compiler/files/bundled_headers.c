#include "daemon/compiler/files/bundled_headers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/compiler/sandbox/interference.h"
#include "daemon/compiler/sandbox/sandbox.h"
#include "util/alloc.h"
#include "util/map.h"

#define FOLDER "/.kcache-unpacked"

/* No descriptor has this number. It stands for the installer's lock file. */
enum { LOCK_FD = INT32_MAX - 1 };

/* These headers share a device with the toolkit's, and #pragma once must tell the two apart. */
#define FIRST_INODE (1ULL << 62)

struct unpacked {
    struct map_node node;
    enum file_state state;
    uint64_t inode;
    struct buffer contents;
    char path[];
};

static struct map all;
static struct unpacked *being_written;
static bool is_unpacking;
static char *overlaid_folder; /* as the option spells it, or NULL */

static struct unpacked *add(struct span path, enum file_state state) {
    struct unpacked *entry = (struct unpacked *)map_find(&all, path);
    if (entry)
        return entry;
    entry = must_alloc(sizeof *entry + path.size);
    memcpy(entry->path, path.data, path.size);
    entry->state = state;
    entry->inode = FIRST_INODE + all.count;
    map_insert(&all, &entry->node, span_of(entry->path, path.size));
    return entry;
}

/* `path` is like "/cccl/cub/cub.cuh", or "" for the top folder. */
static const struct unpacked *find(struct span path) {
    return (struct unpacked *)map_find(&all, path);
}

bool bundled_headers_overlay(struct span folder, header_installer install) {
    if (all.count > 0)
        return overlaid_folder != NULL;
    add(span_text(""), FILE_DIRECTORY);
    is_unpacking = true;
    bool is_installed = install(FOLDER, 0, NULL) == 0;
    is_unpacking = false;
    /* An installer that wrote in some other way would leave every file empty. */
    const struct unpacked *marker = find(span_text("/" BUNDLED_MARKER));
    if (is_installed && marker && must_span(&marker->contents).size > 0)
        overlaid_folder = must_copy(folder);
    return overlaid_folder != NULL;
}

/* Appends the absolute path without "." and repeated slashes. Only the client could tell where a
 * ".." leads, so each ".." stays. */
static void append_plain(struct buffer *out, const char *workdir, const char *path) {
    const char *parts[] = {path[0] == '/' ? "" : workdir, path};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (struct span rest = span_text(parts[i]); rest.size > 0;) {
            struct span name = span_cut(&rest, '/');
            if (name.size > 0 && !span_is(name, "."))
                buffer_printf(out, "/%.*s", SPAN_FORMAT(name));
        }
    }
}

/* Follows a path through the archive one name at a time, as the kernel would. */
static const struct unpacked *walk(struct span rest) {
    SCOPED_BUFFER(place);
    const struct unpacked *entry = find(buffer_span(&place));
    for (span_strip(&rest, "/"); entry && rest.size > 0; entry = find(must_span(&place))) {
        struct span name = span_cut(&rest, '/');
        if (entry->state != FILE_DIRECTORY || (span_is(name, "..") && place.size == 0))
            return NULL;
        if (span_is(name, ".."))
            place.size = (size_t)((char *)memrchr(place.data, '/', place.size) - place.data);
        else
            buffer_printf(&place, "/%.*s", SPAN_FORMAT(name));
    }
    return entry;
}

bool bundled_headers_answer(const char *workdir, const char *path, struct probed_message *file) {
    SCOPED_BUFFER(folder);
    SCOPED_BUFFER(plain);
    if (!overlaid_folder)
        return false;
    append_plain(&folder, workdir, overlaid_folder);
    append_plain(&plain, workdir, path);
    struct span rest = must_span(&plain);
    if (!span_strip(&rest, buffer_text(&folder)) || (rest.size > 0 && rest.data[0] != '/'))
        return false;
    const struct unpacked *entry = walk(rest);
    if (entry)
        *file = (struct probed_message){.state = entry->state,
                                        .device = DEVICE_OF_TOOLKIT,
                                        .inode = entry->inode,
                                        .contents = must_span(&entry->contents)};
    else if (span_contains(rest, "/../")) /* the client lacks the folders on such a path */
        interference_note(
            FAILURE_INVALID,
            "a header is sought through \"..\" in the folder of --use-bundled-headers, "
            "which kcache does not create; include it by a path without \"..\"");
    return entry != NULL;
}

bool bundled_headers_are_unpacking(void) {
    return is_unpacking;
}

static ssize_t keep(void *cookie, const char *bytes, size_t size) {
    buffer_append(&((struct unpacked *)cookie)->contents, span_of(bytes, size));
    return (ssize_t)size;
}

FILE *bundled_headers_open(const char *path, const char *mode) {
    struct span rest = span_text(path);
    if (mode[0] != 'w' || !span_strip(&rest, FOLDER)) {
        errno = ENOENT;
        return NULL;
    }
    for (size_t end = 1; end < rest.size; end++) {
        if (rest.data[end] == '/')
            add(span_of(rest.data, end), FILE_DIRECTORY);
    }
    being_written = add(rest, FILE_REGULAR);
    being_written->contents.size = 0;
    return fopencookie(being_written, "w", (cookie_io_functions_t){.write = keep});
}

/* A C++ stream opens its file with fopen, but writes to the descriptor. A stream from fopencookie
 * has no descriptor, so fileno gives -1 for it. */
static bool is_being_written(int fd) {
    return is_unpacking && being_written && fd == -1;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
INTERPOSED ssize_t write(int fd, const void *bytes, size_t size) {
    return is_being_written(fd) ? keep(being_written, bytes, size)
                                : syscall(SYS_write, fd, bytes, size);
}

INTERPOSED ssize_t writev(int fd, const struct iovec *parts, int count) {
    if (!is_being_written(fd))
        return syscall(SYS_writev, fd, parts, count);
    ssize_t total = 0;
    for (int i = 0; i < count; i++)
        total += keep(being_written, parts[i].iov_base, parts[i].iov_len);
    return total;
}

INTERPOSED int mkdir(const char *path, mode_t mode) {
    return is_unpacking ? 0 : mkdirat(AT_FDCWD, path, mode);
}

INTERPOSED int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return is_unpacking ? LOCK_FD : openat(AT_FDCWD, path, flags, mode);
}

INTERPOSED int flock(int fd, int operation) {
    return fd == LOCK_FD ? 0 : (int)syscall(SYS_flock, fd, operation);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
