#include "proto/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(struct launch_command) == 64 && sizeof(struct memory_command) == 40 &&
                   offsetof(struct queue_memory, ring) == SHARED_PAGE &&
                   offsetof(struct mailbox, output) == SHARED_PAGE,
               "released clients rely on these layouts");

enum { SPIN_ALONE_US = 20, CLIENT_SPIN_US = 300 };

void ring_write(char *ring, size_t capacity, uint64_t position, const void *bytes, size_t size) {
    size_t start = position % capacity, first = size < capacity - start ? size : capacity - start;
    memcpy(ring + start, bytes, first);
    if (first < size)
        memcpy(ring, (const char *)bytes + first, size - first);
}

void ring_read(const char *ring, size_t capacity, uint64_t position, void *bytes, size_t size) {
    size_t start = position % capacity, first = size < capacity - start ? size : capacity - start;
    memcpy(bytes, ring + start, first);
    if (first < size)
        memcpy((char *)bytes + first, ring, size - first);
}

void spin_once(uint64_t waited_us) {
    if (waited_us >= SPIN_ALONE_US)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* True if a signal has ended the wait. */
static bool futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t most_us) {
    struct timespec limit = {(time_t)(most_us / 1000000), (long)(most_us % 1000000 * 1000)};
    return syscall(SYS_futex, word, FUTEX_WAIT, value, most_us ? &limit : NULL, NULL, 0) < 0 &&
           errno == EINTR;
}

static void futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Below, a sleeper announces itself and then reads the position, while the other side stores the
 * position and then looks for a sleeper. These accesses are sequentially consistent, so at least
 * one side sees the other's store, and no wake-up is lost. */

void ring_submit(struct queue_memory *memory, uint64_t position) {
    memory->submitted = position;
    if (memory->executor_sleeps)
        ring_wake_executor(memory);
}

void ring_await_submit(struct queue_memory *memory, uint64_t position, uint64_t most_us) {
    memory->executor_sleeps = 1;
    if (memory->submitted == position)
        futex_wait(&memory->executor_sleeps, 1, most_us);
    memory->executor_sleeps = 0;
}

void ring_wake_executor(struct queue_memory *memory) {
    memory->executor_sleeps = 0;
    futex_wake(&memory->executor_sleeps);
}

bool ring_await_finish(struct queue_memory *memory, uint64_t position, uint64_t until_us,
                       bool spins_first) {
    uint64_t started = monotonic_us(), now = started;
    for (; spins_first && now - started < CLIENT_SPIN_US; now = monotonic_us()) {
        if (memory->finished >= position)
            return false;
        spin_once(now - started);
    }
    uint32_t wakeups = memory->wakeups;
    uint64_t posted = memory->wake_at;
    while ((posted == 0 || posted > position) &&
           !atomic_compare_exchange_weak(&memory->wake_at, &posted, position)) {
    }
    return memory->finished < position && now < until_us &&
           futex_wait(&memory->wakeups, wakeups, until_us - now);
}

void ring_finish(struct queue_memory *memory, uint64_t position) {
    memory->finished = position;
    uint64_t awaited = memory->wake_at;
    if (awaited != 0 && awaited <= position)
        ring_wake_client(memory);
}

void ring_wake_client(struct queue_memory *memory) {
    memory->wake_at = 0;
    memory->wakeups++;
    futex_wake(&memory->wakeups);
}

int shared_memory_create(const char *name, size_t size) {
    CLEANUP(fd_close) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&fd);
}

void *shared_memory_map(int fd, size_t size, void *place, int more_flags) {
    int seals = fcntl(fd, F_GET_SEALS);
    off_t length = seals >= 0 && (seals & F_SEAL_SHRINK) ? lseek(fd, 0, SEEK_END) : -1;
    if (length < 0 || (uint64_t)length < size) {
        errno = EINVAL;
        return NULL;
    }
    void *mapping = mmap(place, size, PROT_READ | PROT_WRITE,
                         MAP_SHARED | (place ? MAP_FIXED : 0) | more_flags, fd, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}
