#include "daemon/executor/slabs.h"

#include <inttypes.h>
#include <sys/random.h>

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/shutdown.h"

/* Linux maps nothing in this range: programs, libraries and mappings all lie above it. */
#define SPACE_START (32ULL << 40)
#define SPACE_BYTES (32ULL << 40)
#define ROOM_ABOVE_FIRST_SLAB (2ULL << 40)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* covers `taken` and `spare` */
/* Each range includes an unmapped unit after its slab, so that an overrun faults. */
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

/* Takes the first free range from `address` up, or with `is_fixed` only there. 0 on failure. */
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

void slab_free(uint64_t address, uint64_t size) {
    cuda.cuMemUnmap(address, size);
    pthread_mutex_lock(&lock);
    struct range *range = ranges_after(&taken, address);
    assert(range && range->start == address);
    ranges_remove(&taken, range);
    pthread_mutex_unlock(&lock);
}

static int map(uint64_t handle, uint64_t address, uint64_t size) {
    struct memory_access access = {properties().location, MEMORY_READ_WRITE};
    int result = cuda.cuMemMap(address, size, 0, handle, 0);
    return result != 0 ? result : cuda.cuMemSetAccess(address, size, &access, 1);
}

static bool create_slab(uint64_t size, uint64_t *address, int *fd, struct problem *problem) {
    struct memory_properties wanted = properties();
    uint64_t handle = 0,
             place = size <= cuda.memory_bytes ? take_place(first_address, size, false) : 0;
    int result = place ? cuda.cuMemCreate(&handle, size, &wanted, 0) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == 0) {
        result = map(handle, place, size);
        if (result == 0)
            result = cuda.cuMemsetD32Async(place, 0, size / sizeof(uint32_t), cuda.own_stream);
        if (result == 0)
            result = cuda.cuStreamSynchronize(cuda.own_stream);
        if (result == 0)
            result = cuda.cuMemExportToShareableHandle(fd, handle, MEMORY_HANDLE_IS_FD, 0);
        cuda.cuMemRelease(handle); /* the mapping keeps the memory alive */
    }
    if (result != 0 && place)
        slab_free(place, size);
    *address = place;
    char action[64];
    snprintf(action, sizeof action, "allocate %" PRIu64 " MiB on the GPU", size >> 20);
    return check_driver_result(result, action, problem);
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
    return takes_spare || create_slab(size, address, fd, problem);
}

void slabs_restock(void) {
    struct problem ignored;
    uint64_t address = 0;
    int fd = -1;
    pthread_mutex_lock(&lock);
    bool is_stocked = spare.address != 0;
    pthread_mutex_unlock(&lock);
    if (is_stocked || !create_slab(unit, &address, &fd, &ignored))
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
    return check_driver_result(result, "take back this client's GPU memory", problem);
}
