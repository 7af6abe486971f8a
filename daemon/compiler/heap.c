#include "daemon/compiler/heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/compiler/files/pch_memory.h"
#include "daemon/compiler/sandbox/interference.h"
#include "daemon/compiler/sandbox/sandbox.h"

enum { LARGEST_HEAP_BLOCK = 32 << 20, HEAP_STEP = 4 << 20, ROOM_FOR_A_STACK = 16 << 20 };

static bool exits_when_exhausted;

void heap_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_TOP_PAD, HEAP_STEP);
}

/* Fills every gap with a block that is never freed. Only the blocks' headers are ever touched. */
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

/* This advice to madvise is new in Linux 5.14. An older kernel refuses it, which is harmless. */
enum { POPULATE_READ = 22, POPULATE_WRITE = 23, STEP_BYTES = 1 << 20 };

/* A compile with a few hundred headers grows the heap by about this much. */
enum { HEAP_ROOM_BYTES = 16 << 20 };

/* Returns false if a job arrived before the whole range was populated. */
static bool populate(int socket, uintptr_t start, size_t size, int advice) {
    uintptr_t end = start + size;
    start -= start % (uintptr_t)sysconf(_SC_PAGESIZE);
    for (; start < end; start += STEP_BYTES) {
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 0) != 0)
            return false;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
        madvise((void *)start, end - start < STEP_BYTES ? end - start : STEP_BYTES, advice);
    }
    return true;
}

static int populate_object(struct dl_phdr_info *object, size_t size, void *socket) {
    (void)size;
    if (strstr(object->dlpi_name, "nvJitLink")) /* large, and seldom used */
        return 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            !populate(*(int *)socket, object->dlpi_addr + segment->p_vaddr, segment->p_memsz,
                      segment->p_flags & PF_W ? POPULATE_WRITE : POPULATE_READ))
            return 1;
    }
    return 0;
}

void heap_prefault_until_readable(int socket) {
    void *volatile room =
        malloc(HEAP_ROOM_BYTES); /* the heap stays this much larger after the free */
    free(room);
#if __GLIBC_PREREQ(2, 33)
    size_t heap_size = mallinfo2().arena;
#else
    size_t heap_size = (unsigned)mallinfo().arena; /* an idle worker has far less than 4 GiB */
#endif
    if (populate(socket, (uintptr_t)sbrk(0) - heap_size, heap_size, POPULATE_WRITE))
        dl_iterate_phdr(populate_object, &socket);
}

void heap_exit_when_exhausted(void) {
    exits_when_exhausted = true;
}

static void *checked(void *memory, size_t size) {
    if (!memory && size > 0 && exits_when_exhausted)
        _exit(WORKER_EXIT_MEMORY);
    return memory;
}

static long checked_call(long result) {
    if (result == -1 && errno == ENOMEM)
        checked(NULL, 1);
    return result;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_pvalloc(size_t size);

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

INTERPOSED void *memalign(size_t alignment, size_t size) {
    return checked(__libc_memalign(alignment, size), size);
}

INTERPOSED void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

INTERPOSED void *valloc(size_t size) {
    return memalign((size_t)getpagesize(), size);
}

INTERPOSED void *pvalloc(size_t size) {
    return checked(__libc_pvalloc(size), size);
}

// NOLINTBEGIN(performance-no-int-to-ptr): addresses are what these calls return
INTERPOSED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    struct mapping asked = {address, size, protection, flags, fd, offset};
    void *ready = pch_memory_adjust(&asked);
    if (ready)
        return ready;
    return (void *)checked_call(syscall(SYS_mmap, asked.address, asked.size, asked.protection,
                                        asked.flags, asked.fd, asked.offset));
}

INTERPOSED void *mmap64(void *address, size_t size, int protection, int flags, int fd,
                        off64_t offset) {
    return mmap(address, size, protection, flags, fd, offset);
}

INTERPOSED void *mremap(void *address, size_t size, size_t new_size, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *new_address = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    long result = syscall(SYS_mremap, address, size, new_size, flags, new_address);
    /* A mapping that may not move also gets ENOMEM when another one is in its way. */
    return (void *)(flags & MREMAP_MAYMOVE ? checked_call(result) : result);
}
// NOLINTEND(performance-no-int-to-ptr)

INTERPOSED int mprotect(void *address, size_t size, int protection) {
    return (int)checked_call(syscall(SYS_mprotect, address, size, protection));
}

/* libc maps a thread's stack without our mmap, and gives the same error for a lack of memory as for
 * too many threads. A trial mapping tells the two apart, as our mmap exits without memory. */
INTERPOSED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*body)(void *), void *argument) {
    int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    *(void **)&create = dlsym(RTLD_NEXT, "pthread_create");
    int error = create(thread, attributes, body, argument);
    if (error == 0)
        return 0;
    void *stack = mmap(NULL, ROOM_FOR_A_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack != MAP_FAILED)
        munmap(stack, ROOM_FOR_A_STACK);
    interference_note(FAILURE_LIMIT,
                      "the compiler could not start a thread; remove --split-compile, or "
                      "raise the limit on kcached's processes");
    return error;
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
