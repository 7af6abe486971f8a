#include "daemon/compiler/unpacked_headers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "util/map.h"

#define INTERPOSED __attribute__((visibility("default")))
#define FOLDER "/.kcache-unpacked"

/* No descriptor has this number. It stands for the installer's lock file. */
enum { LOCK_FD = INT32_MAX - 1 };

/* They share a device with the toolkit's headers, and #pragma once must tell the two apart. */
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
static bool is_loading, is_loaded;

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

bool unpacked_headers_load(header_installer install) {
    if (all.count > 0)
        return is_loaded;
    add(span_text(""), FILE_DIRECTORY);
    is_loading = true;
    is_loaded = install(FOLDER, 0, NULL) == 0;
    is_loading = false;
    /* An installer that wrote in some other way would leave every file empty. */
    struct probed_message marker;
    is_loaded = is_loaded && unpacked_headers_find(span_text("/" BUNDLED_MARKER), &marker) &&
                marker.contents.size > 0;
    return is_loaded;
}

bool unpacked_headers_find(struct span path, struct probed_message *file) {
    const struct unpacked *entry = (struct unpacked *)map_find(&all, path);
    if (entry)
        *file = (struct probed_message){.state = entry->state,
                                        .device = DEVICE_OF_TOOLKIT,
                                        .inode = entry->inode,
                                        .contents = must_span(&entry->contents)};
    return entry != NULL;
}

bool unpacked_headers_are_loading(void) {
    return is_loading;
}

static ssize_t keep(void *cookie, const char *bytes, size_t size) {
    buffer_append(&((struct unpacked *)cookie)->contents, span_of(bytes, size));
    return (ssize_t)size;
}

FILE *unpacked_headers_open(const char *path, const char *mode) {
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

/* A C++ stream opens its file with fopen, but writes to the descriptor. The streams that are made
 * above have none, which fileno gives as -1. */
static bool is_being_written(int fd) {
    return is_loading && being_written && fd == -1;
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
    return is_loading ? 0 : mkdirat(AT_FDCWD, path, mode);
}

INTERPOSED int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return is_loading ? LOCK_FD : openat(AT_FDCWD, path, flags, mode);
}

INTERPOSED int flock(int fd, int operation) {
    return fd == LOCK_FD ? 0 : (int)syscall(SYS_flock, fd, operation);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
