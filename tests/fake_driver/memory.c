/* A handle of GPU memory is a memfd, and an address on the GPU is one of this process's. */
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fake.h"

enum { GRANULARITY = 2 << 20, LITTER = 0xcd };

int cuMemGetAllocationGranularity(size_t *size, const void *properties, int option) {
    (void)properties;
    (void)option;
    *size = GRANULARITY;
    return 0;
}

/* The system call reads the word, and fails where a load would crash. */
bool memory_is_mapped(const void *address) {
    return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &(int){0}, 0) >= 0 ||
           errno != EFAULT;
}

static void *reserve(uint64_t address, size_t size, int flags) {
    return mmap(pointer_to(address), size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

int cuMemAddressReserve(uint64_t *address, size_t size, size_t alignment, uint64_t wanted,
                        unsigned long long flags) {
    (void)alignment;
    (void)flags;
    void *place = reserve(wanted, size, 0);
    *address = (uintptr_t)place;
    return place == MAP_FAILED ? OUT_OF_MEMORY : 0;
}

int cuMemAddressFree(uint64_t address, size_t size) {
    return munmap(pointer_to(address), size) == 0 ? 0 : INVALID_VALUE;
}

int cuMemCreate(uint64_t *handle, size_t size, const void *properties, unsigned long long flags) {
    (void)properties;
    (void)flags;
    int fd = size <= MEMORY_BYTES ? memfd_create("fake-gpu-memory", MFD_CLOEXEC) : -1;
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return OUT_OF_MEMORY;
    void *start = mmap(NULL, GRANULARITY, PROT_WRITE, MAP_SHARED, fd, 0);
    munmap(memset(start, LITTER, GRANULARITY), GRANULARITY);
    *handle = (uint64_t)fd;
    return context_error();
}

int cuMemRelease(uint64_t handle) {
    return close((int)handle) == 0 ? 0 : INVALID_VALUE;
}

int cuMemExportToShareableHandle(void *fd, uint64_t handle, int type, unsigned long long flags) {
    (void)type;
    (void)flags;
    *(int *)fd = dup((int)handle);
    return 0;
}

int cuMemImportFromShareableHandle(uint64_t *handle, intptr_t fd, int type) {
    (void)type;
    if (lseek((int)fd, 0, SEEK_END) < GRANULARITY)
        return INVALID_VALUE;
    *handle = (uint64_t)dup((int)fd);
    return 0;
}

int cuMemMap(uint64_t address, size_t size, size_t offset, uint64_t handle,
             unsigned long long flags) {
    (void)flags;
    return (off_t)size != lseek((int)handle, 0, SEEK_END) ||
                   mmap(pointer_to(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, (int)handle,
                        (off_t)offset) == MAP_FAILED
               ? INVALID_VALUE
               : 0;
}

int cuMemSetAccess(uint64_t address, size_t size, const void *access, size_t count) {
    (void)access;
    (void)count;
    return mprotect(pointer_to(address), size, PROT_READ | PROT_WRITE) == 0 ? 0 : INVALID_VALUE;
}

int cuMemUnmap(uint64_t address, size_t size) {
    return reserve(address, size, MAP_FIXED) == MAP_FAILED ? INVALID_VALUE : 0;
}

int cuMemHostRegister_v2(void *start, size_t size, unsigned flags) {
    (void)flags;
    return start && size ? context_error() : INVALID_VALUE;
}

int cuMemHostUnregister(void *start) {
    context_drain();
    return start ? 0 : INVALID_VALUE;
}

int cuMemHostGetDevicePointer_v2(uint64_t *address, void *host, unsigned flags) {
    *address = (uintptr_t)host;
    return (int)flags;
}

/* cuMemAlloc cuts its buffers from one arena for each device, and never frees them. */
enum { DEVICES = 2, ARENA_BYTES = 4 << 20, BUFFER_ALIGNMENT = 256 };
static _Alignas(BUFFER_ALIGNMENT) char arenas[DEVICES][ARENA_BYTES];

int cuMemAlloc_v2(uint64_t *address, size_t size) {
    static _Atomic size_t used;
    size_t taken = (size / BUFFER_ALIGNMENT + 1) * BUFFER_ALIGNMENT;
    size_t end = atomic_fetch_add(&used, taken) + taken;
    if (end > ARENA_BYTES)
        return OUT_OF_MEMORY;
    *address = (uintptr_t)&arenas[current_device()][ARENA_BYTES - end];
    return 0;
}

/* Knows only cuMemAlloc's buffers. Like the real driver, it gives zeros for other memory. */
int cuPointerGetAttributes(unsigned count, const int *attributes, int **values, uint64_t address) {
    enum { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, ON_DEVICE = 2 };
    uint64_t device = (address - (uintptr_t)arenas) / ARENA_BYTES;
    for (unsigned i = 0; i < count; i++)
        *values[i] = device >= DEVICES                 ? 0
                     : attributes[i] == MEMORY_TYPE    ? ON_DEVICE
                     : attributes[i] == DEVICE_ORDINAL ? (int)device
                                                       : 0;
    return 0;
}

/* With no `from`, a fill. */
struct move {
    char *to;
    const void *from;
    size_t size, pattern_size;
    unsigned pattern;
};

static int perform(void *data) {
    const struct move *move = data;
    if (move->from)
        memmove(move->to, move->from, move->size);
    else if (move->pattern == 0)
        memset(move->to, 0, move->size);
    for (size_t at = 0; move->pattern != 0 && at < move->size; at += move->pattern_size)
        memcpy(move->to + at, &move->pattern, move->pattern_size);
    return 0;
}

static int copy(void *to, const void *from, size_t size, void *stream) {
    return stream_add(stream, perform, &(struct move){to, from, size, 0, 0}, sizeof(struct move));
}

static int fill(uint64_t to, unsigned pattern, size_t unit, size_t count, void *stream) {
    return stream_add(stream, perform,
                      &(struct move){pointer_to(to), NULL, count * unit, unit, pattern},
                      sizeof(struct move));
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size, void *stream) {
    return copy(pointer_to(to), from, size, stream);
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size, void *stream) {
    return copy(to, pointer_to(from), size, stream);
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, void *stream) {
    return copy(pointer_to(to), pointer_to(from), size, stream);
}

int cuMemsetD8Async(uint64_t to, unsigned char pattern, size_t count, void *stream) {
    return fill(to, pattern, sizeof pattern, count, stream);
}

int cuMemsetD16Async(uint64_t to, unsigned short pattern, size_t count, void *stream) {
    return fill(to, pattern, sizeof pattern, count, stream);
}

int cuMemsetD32Async(uint64_t to, unsigned pattern, size_t count, void *stream) {
    return fill(to, pattern, sizeof pattern, count, stream);
}
