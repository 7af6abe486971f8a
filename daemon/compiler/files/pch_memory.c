#include "daemon/compiler/files/pch_memory.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/compiler/sandbox/sandbox.h"
#include "proto/worker.h"

/* No descriptor has this number. What is mapped from it is anonymous memory. */
enum { SCRATCH_FD = INT32_MAX };

static char *heap;
static size_t heap_used; /* the heap above this offset is untouched, and so zero */
static bool is_heap_open;

static struct {
    bool is_active, is_to_be_made, has_overflowed;
    int fd;
    struct span bytes;
    size_t position, written;
    FILE *image, *scratch;
} state;

bool pch_memory_reserve(bool is_for_dropin) {
    /* With 39 address bits or more, this is far from the program, its heap and its libraries. */
    void *wanted = is_for_dropin ? (void *)0x2000000000 : NULL; // NOLINT(performance-no-int-to-ptr)
    void *reserved =
        mmap(wanted, PCH_HEAP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    heap = reserved == MAP_FAILED ? NULL : reserved;
    return heap != NULL;
}

void pch_memory_begin(int fd, struct span bytes, bool is_to_be_made) {
    assert(!state.is_active);
    state.is_active = true;
    state.is_to_be_made = is_to_be_made;
    state.fd = fd;
    state.bytes = bytes;
}

size_t pch_memory_end(void) {
    state.is_active = false;
    return state.has_overflowed ? 0 : state.written;
}

static ssize_t write_image(void *cookie, const char *bytes, size_t size) {
    (void)cookie;
    state.has_overflowed |=
        state.position > state.bytes.size || size > state.bytes.size - state.position;
    if (!state.has_overflowed)
        memcpy((char *)state.bytes.data + state.position, bytes, size);
    state.position += size;
    state.written = state.position > state.written ? state.position : state.written;
    return (ssize_t)size;
}

static int seek_image(void *cookie, off64_t *offset, int origin) {
    (void)cookie;
    *offset += (off64_t)(origin == SEEK_CUR   ? state.position
                         : origin == SEEK_END ? state.written
                                              : 0);
    state.position = (size_t)*offset;
    return 0;
}

/* NVRTC seeks and writes only to make its scratch file longer. */
static ssize_t write_nothing(void *cookie, const char *bytes, size_t size) {
    (void)cookie;
    (void)bytes;
    return (ssize_t)size;
}

static int seek_nowhere(void *cookie, off64_t *offset, int origin) {
    (void)cookie;
    (void)offset;
    (void)origin;
    return 0;
}

/* NVRTC 13.1 and later name the scratch file by giving mkstemp this pattern. */
static const char scratch_pattern[] = "/tmp/edg.XXXXXX", scratch_name[] = "/tmp/edg.kcache";

/* Up to NVRTC 13.0, the scratch file is "/tmp/edg0_PID", with any number for the 0. */
static bool is_scratch(const char *path) {
    struct span rest = span_text(path);
    char *end = NULL;
    return span_is(rest, scratch_name) ||
           (span_strip(&rest, "/tmp/edg") && span_skip_past(&rest, "_") &&
            strtol(rest.data, &end, 10) == getpid() && !*end);
}

static FILE *open_scratch(void) {
    static const cookie_io_functions_t functions = {.write = write_nothing, .seek = seek_nowhere};
    return state.scratch = fopencookie(NULL, "w+", functions);
}

bool pch_memory_stat(const char *path, struct stat *status, int *result) {
    bool is_image = strcmp(path, PCH_PATH) == 0;
    if (!state.is_active || (!is_image && !is_scratch(path)))
        return false;
    *status =
        (struct stat){.st_mode = S_IFREG | 0600, .st_nlink = 1, .st_size = (off_t)state.bytes.size};
    *result = is_image && (!state.is_to_be_made || state.image) ? 0 : -1;
    errno = ENOENT;
    return true;
}

bool pch_memory_open(const char *path, FILE **stream) {
    static const cookie_io_functions_t image_functions = {.write = write_image, .seek = seek_image};
    if (state.is_active && is_scratch(path))
        *stream = open_scratch();
    else if (!state.is_active || strcmp(path, PCH_PATH) != 0)
        return false;
    else if (state.is_to_be_made)
        *stream = state.image = fopencookie(NULL, "w", image_functions);
    else
        *stream = state.image = fmemopen((void *)state.bytes.data, state.bytes.size, "r");
    return true;
}

/* This bypasses the interposed mprotect, which exits on failure. A failure here costs only
 * speed. */
static bool open_heap(void) {
    if (!is_heap_open && syscall(SYS_mprotect, heap, PCH_HEAP_BYTES, PROT_READ | PROT_WRITE) == 0) {
        madvise(heap, PCH_HEAP_BYTES, MADV_HUGEPAGE);
        is_heap_open = true;
    }
    return is_heap_open;
}

/* NVRTC maps its heap in thousands of small pieces, which would each take small pages, so the
 * pieces come from one mapping with huge pages. The worker's exit frees them, while nobody
 * waits. */
void *pch_memory_adjust(struct mapping *mapping) {
    if (heap && mapping->size == PCH_HEAP_BYTES && mapping->fd < 0 &&
        (!mapping->address || mapping->address == heap))
        return heap;
    if (state.is_active && mapping->fd == SCRATCH_FD) {
        mapping->flags |= MAP_ANONYMOUS;
        mapping->fd = -1;
        mapping->offset = 0;
    }
    size_t start = (uintptr_t)mapping->address - (uintptr_t)heap;
    if (!heap || start >= PCH_HEAP_BYTES || mapping->size > PCH_HEAP_BYTES - start)
        return NULL;
    bool is_fresh = start >= heap_used && open_heap();
    heap_used = start + mapping->size > heap_used ? start + mapping->size : heap_used;
    return is_fresh && (mapping->flags & MAP_ANONYMOUS) &&
                   mapping->protection == (PROT_READ | PROT_WRITE)
               ? mapping->address
               : NULL;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
INTERPOSED int fileno(FILE *stream) {
    if (state.is_active && (stream == state.scratch || stream == state.image))
        return stream == state.scratch ? SCRATCH_FD : state.fd;
    return fileno_unlocked(stream);
}

INTERPOSED int mkstemp(char *pattern) {
    if (!state.is_active || strcmp(pattern, scratch_pattern) != 0)
        return mkostemp(pattern, 0);
    memcpy(pattern, scratch_name, sizeof scratch_name);
    return SCRATCH_FD;
}

INTERPOSED FILE *fdopen(int fd, const char *mode) {
    if (state.is_active && fd == SCRATCH_FD)
        return open_scratch();
    FILE *(*real_fdopen)(int, const char *);
    *(void **)&real_fdopen = dlsym(RTLD_NEXT, "fdopen");
    return real_fdopen(fd, mode);
}

INTERPOSED int unlink(const char *path) {
    return state.is_active && is_scratch(path) ? 0 : unlinkat(AT_FDCWD, path, 0);
}

INTERPOSED int remove(const char *path) {
    return unlink(path);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
