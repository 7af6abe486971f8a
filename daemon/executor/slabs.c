#include "daemon/executor/slabs.h"

#include <inttypes.h>
#include <sys/random.h>

#include "daemon/base/alloc.h"
#include "daemon/executor/deferred_work.h"
#include "daemon/executor/driver.h"
#include "proto/cuda/gpu_memory.h"
#include "util/ranges.h"

/* Linux puts nothing here: programs lie above it, and libraries and mappings above those. */
#define SPACE_START (32ULL << 40)
#define SPACE_BYTES (32ULL << 40)
#define ROOM_ABOVE_FIRST_SLAB (2ULL << 40)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Each with one unmapped unit after it, so that an overrun faults before it reaches a neighbour. */
static struct ranges taken;
static uint64_t unit, first_address;
static struct {
    uint64_t address;
    int fd;
} spare;

static struct memory_properties properties(void) {
    return (struct memory_properties){.type = MEMORY_PINNED,
                                      .handle_types = MEMORY_HANDLE_IS_FD,
                                      .location = {MEMORY_ON_DEVICE, cuda.device}};
}

bool slabs_start(struct problem *problem) {
    struct memory_properties wanted = properties();
    uint64_t start = 0, random = 0;
    int result = cuda.cuMemGetAllocationGranularity(&unit, &wanted, 0);
    if (result == 0)
        result = cuda.cuMemAddressReserve(&start, SPACE_BYTES, 0, SPACE_START, 0);
    if (result != 0 || start != SPACE_START || getrandom(&random, sizeof random, 0) < 0)
        return REFUSE(problem, FAILURE_DRIVER,
                      "the executor cannot reserve its range of GPU addresses; it needs a GPU with "
                      "virtual memory management, and no limit on address space (ulimit -v)");
    first_address = SPACE_START + round_up(random % (SPACE_BYTES - ROOM_ABOVE_FIRST_SLAB), unit);
    return true;
}

uint64_t slab_unit(void) {
    return unit;
}

/* Takes the first free place from `address` up, or with `is_fixed` that one alone. 0 if none. */
static uint64_t take_place(uint64_t address, uint64_t size, bool is_fixed) {
    uint64_t place = address;
    pthread_mutex_lock(&lock);
    for (struct range *next;
         (next = ranges_after(&taken, place)) && next->start < place + size + unit;)
        place = range_end(next);
    if ((is_fixed && place != address) || place + size > SPACE_START + SPACE_BYTES)
        place = 0;
    else if (!ranges_add(&taken, (struct range){place, size + unit, NULL}))
        out_of_memory();
    pthread_mutex_unlock(&lock);
    return place;
}

static void leave_place(uint64_t address) {
    pthread_mutex_lock(&lock);
    ranges_remove(&taken, ranges_after(&taken, address));
    pthread_mutex_unlock(&lock);
}

void slab_free(uint64_t address, uint64_t size) {
    cuda.cuMemUnmap(address, size);
    leave_place(address);
}

static int map(uint64_t handle, uint64_t address, uint64_t size) {
    struct memory_access access = {properties().location, MEMORY_READ_WRITE};
    int result = cuda.cuMemMap(address, size, 0, handle, 0);
    return result != 0 ? result : cuda.cuMemSetAccess(address, size, &access, 1);
}

static int zero(uint64_t address, uint64_t size) {
    int result = cuda.cuMemsetD32Async(address, 0, size / sizeof(uint32_t), cuda.own_stream);
    return result != 0 ? result : cuda.cuStreamSynchronize(cuda.own_stream);
}

static bool create_anew(uint64_t size, uint64_t *address, int *fd, struct problem *problem) {
    struct memory_properties wanted = properties();
    uint64_t handle = 0,
             place = size <= cuda.memory_bytes ? take_place(first_address, size, false) : 0;
    int result = place ? cuda.cuMemCreate(&handle, size, &wanted, 0) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == 0) {
        result = map(handle, place, size);
        if (result == 0)
            result = zero(place, size);
        if (result == 0)
            result = cuda.cuMemExportToShareableHandle(fd, handle, MEMORY_HANDLE_IS_FD, 0);
        cuda.cuMemRelease(handle); /* the mapping keeps it */
    }
    if (result != 0 && place)
        slab_free(place, size);
    *address = place;
    char action[64];
    snprintf(action, sizeof action, "allocate %" PRIu64 " MiB on the GPU", size >> 20);
    return driver_did(result, action, problem);
}

bool slab_create(uint64_t size, uint64_t *address, int *fd, struct problem *problem) {
    pthread_mutex_lock(&lock);
    bool takes_spare = size == unit && spare.address != 0;
    if (takes_spare) {
        *address = spare.address;
        *fd = spare.fd;
        spare.address = 0;
    }
    pthread_mutex_unlock(&lock);
    deferred_work_restock();
    return takes_spare || create_anew(size, address, fd, problem);
}

void slabs_restock(void) {
    struct problem ignored;
    uint64_t address = 0;
    int fd = -1;
    pthread_mutex_lock(&lock);
    bool is_stocked = spare.address != 0;
    pthread_mutex_unlock(&lock);
    if (is_stocked || !create_anew(unit, &address, &fd, &ignored))
        return;
    pthread_mutex_lock(&lock);
    spare.address = address;
    spare.fd = fd;
    pthread_mutex_unlock(&lock);
}

bool slab_import(int fd, uint64_t address, uint64_t size, struct problem *problem) {
    uint64_t handle = 0, offset = address - SPACE_START;
    if (fd < 0 || address % unit != 0 || offset >= SPACE_BYTES || size > SPACE_BYTES - offset)
        return REFUSE(problem, FAILURE_INVALID, "no executor made a slab at 0x%" PRIx64, address);
    if (!take_place(address, size, true))
        return REFUSE(problem, FAILURE_ELSEWHERE, "another client's slab lies at 0x%" PRIx64,
                      address);
    int result = cuda.cuMemImportFromShareableHandle(&handle, fd, MEMORY_HANDLE_IS_FD);
    if (result == 0) {
        result = map(handle, address, size);
        cuda.cuMemRelease(handle);
    }
    if (result != 0)
        slab_free(address, size);
    return driver_did(result, "take back this client's GPU memory", problem);
}
