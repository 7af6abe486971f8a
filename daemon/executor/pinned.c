#include "daemon/executor/pinned.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/shutdown.h"

static size_t mapped_size(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return round_up(size, page) + page;
}

struct pinned *pinned_new(int fd, size_t size, struct problem *problem) {
    size_t whole = mapped_size(size);
    char *start = mmap(NULL, whole, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    /* Without MAP_POPULATE, the driver would fault pages in under a lock that stalls all queues. */
    if (start == MAP_FAILED || !shared_memory_map(fd, size, start, MAP_POPULATE)) {
        SET_PROBLEM(problem, errno == EINVAL ? FAILURE_INVALID : FAILURE_LIMIT,
                    "the executor cannot map %zu bytes of host memory: %s", size,
                    errno == EINVAL ? "it must be a memfd of that size, sealed against shrinking"
                                    : strerror(errno));
    } else if (check_driver_result(cuda.cuMemHostRegister_v2(start, whole, REGISTER_DEVICE_MAP),
                                   "pin host memory", problem)) {
        struct pinned *pinned = must_alloc(sizeof *pinned);
        *pinned = (struct pinned){start, size, start + whole - sysconf(_SC_PAGESIZE)};
        return pinned;
    }
    if (start != MAP_FAILED)
        munmap(start, whole);
    return NULL;
}

static void unpin(void *resource) {
    struct pinned *pinned = resource;
    cuda.cuMemHostUnregister(pinned->start);
    munmap(pinned->start, mapped_size(pinned->size));
    free(pinned);
}

void pinned_release(struct pinned *pinned) {
    if (pinned)
        deferred_work_release(unpin, pinned, CHARGE_PINNED, pinned->size);
}
