#include "daemon/compiler/heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/compiler/pch_memory.h"
#include "proto/compiler.h"

#define INTERPOSED __attribute__((visibility("default")))

enum { LARGEST_HEAP_BLOCK = 32 << 20, HEAP_STEP = 4 << 20 };

static bool exits_when_exhausted;

void heap_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_TOP_PAD, HEAP_STEP);
}

/* The blocks are never freed, and only their headers are ever touched. */
void heap_retire_free_memory(void) {
    malloc_trim(0);
    const char *end = sbrk(0);
    for (size_t size = HEAP_STEP; size > sizeof(void *); size /= 2) {
        char *block;
        do
            block = malloc(size);
        while (block && block + size <= end);
        free(block);
    }
    malloc_trim(0);
}

void heap_exit_when_exhausted(void) {
    exits_when_exhausted = true;
}

static void *checked(void *memory, size_t size) {
    if (!memory && size > 0 && exits_when_exhausted)
        _exit(WORKER_EXIT_MEMORY);
    return memory;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

INTERPOSED void *malloc(size_t size) {
    return checked(__libc_malloc(size), size);
}

INTERPOSED void *calloc(size_t count, size_t size) {
    return checked(__libc_calloc(count, size), count && size);
}

INTERPOSED void *realloc(void *memory, size_t size) {
    return checked(__libc_realloc(memory, size), size);
}

INTERPOSED int posix_memalign(void **memory, size_t alignment, size_t size) {
    *memory = checked(__libc_memalign(alignment, size), size);
    return *memory ? 0 : ENOMEM;
}

INTERPOSED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    struct mapping asked = {address, size, protection, flags, fd, offset};
    void *ready = pch_memory_adjust(&asked);
    if (ready)
        return ready;
    long result = syscall(SYS_mmap, asked.address, asked.size, asked.protection, asked.flags,
                          asked.fd, asked.offset);
    if (result == -1 && errno == ENOMEM)
        checked(NULL, size);
    return (void *)result; // NOLINT(performance-no-int-to-ptr): that is what the call returns
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
