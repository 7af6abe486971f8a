#include "client/lib/gpu/heap.h"

#include <inttypes.h>

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/migration.h"
#include "client/lib/gpu/own_context.h"

/* Each slab costs a descriptor, so new slabs grow in proportion to the memory already held. */
enum { ALIGNMENT = 256, GROWTH_FRACTION = 4, LARGEST_SHARED_SLAB = 1 << 30 };
#define LARGEST_BUFFER (1ULL << 50)

kcache_error *heap_check(const kcache_gpu *gpu, uint64_t address, size_t size) {
    const struct range *buffer = ranges_holding(&gpu->buffers, address, 1);
    if (!buffer)
        return error_new(KCACHE_ERROR_INVALID,
                         "0x%" PRIx64 " is in no buffer of this kcache_gpu; it was freed, or did "
                         "not come from kcache_alloc",
                         address);
    if (size > range_end(buffer) - address)
        return error_new(KCACHE_ERROR_INVALID,
                         "%zu bytes from offset %" PRIu64 " pass the end of a buffer of %" PRIu64
                         " bytes",
                         size, address - buffer->start, buffer->size);
    return NULL;
}

static void slab_free(struct slab *slab) {
    if (slab->local_address)
        own_context_unmap(slab->local_address, slab->size);
    fork_guard_close(&slab->fd);
    free(slab);
}

static void release_slab(struct gpu_call *call, struct slab *slab) {
    kcache_gpu *gpu = call->gpu;
    assert(slab->buffers == 0);
    uint64_t address = slab->address, end = address + slab->size;
    for (struct range *gap; (gap = ranges_after(&gpu->gaps, address)) && gap->start < end;)
        ranges_remove(&gpu->gaps, gap);
    struct range *listed = ranges_holding(&gpu->slabs, address, 1);
    if (listed)
        ranges_remove(&gpu->slabs, listed);
    gpu->slab_bytes -= slab->size;
    slab_free(slab);
    gpu_notify(call, GPU_REQUEST(LAUNCH_FREE_SLAB, -1, false, .address = address));
}

static void release_empty_slabs(struct gpu_call *call, const struct slab *kept) {
    for (size_t i = ranges_count(&call->gpu->slabs); i-- > 0;) {
        struct slab *slab = ranges_at(&call->gpu->slabs, i)->owner;
        if (slab->buffers == 0 && slab != kept)
            release_slab(call, slab);
    }
}

static kcache_error *add_slab(struct gpu_call *call, uint64_t size) {
    kcache_gpu *gpu = call->gpu;
    struct gpu_reply reply;
    struct slab *slab = calloc(1, sizeof *slab);
    if (!slab)
        return error_no_memory();
    kcache_error *error =
        gpu_rpc(call, GPU_REQUEST(LAUNCH_CREATE_SLAB, -1, true, .size = size), &reply);
    if (error) {
        free(slab);
        return error;
    }
    *slab = (struct slab){.address = reply.message.address, .size = size, .fd = reply.fd};
    struct range whole = {slab->address, size, slab};
    gpu->slab_bytes += size;
    if (ranges_add(&gpu->slabs, whole) && ranges_add(&gpu->gaps, whole))
        return NULL;
    release_slab(call, slab);
    return error_no_memory();
}

static kcache_error *grow(struct gpu_call *call, uint64_t size) {
    release_empty_slabs(call, NULL);
    uint64_t unit = call->gpu->slab_unit, least = round_up(size, unit);
    uint64_t roomy = call->gpu->slab_bytes / GROWTH_FRACTION / unit * unit;
    roomy = roomy < LARGEST_SHARED_SLAB ? roomy : LARGEST_SHARED_SLAB;
    kcache_error *error = add_slab(call, roomy > least ? roomy : least);
    return roomy > least && error_take_if(&error, KCACHE_ERROR_LIMIT) ? add_slab(call, least)
                                                                      : error;
}

static struct range *find_tightest_gap(const kcache_gpu *gpu, uint64_t size) {
    struct range *best = NULL;
    for (size_t i = 0; i < ranges_count(&gpu->gaps) && !(best && best->size == size); i++) {
        struct range *gap = ranges_at(&gpu->gaps, i);
        if (gap->size >= size && (!best || gap->size < best->size))
            best = gap;
    }
    return best;
}

static kcache_error *allocate(struct gpu_call *call, size_t size, uint64_t *address) {
    kcache_gpu *gpu = call->gpu;
    if (!address)
        return error_new(KCACHE_ERROR_INVALID, "kcache_alloc got a NULL address");
    if (size > LARGEST_BUFFER)
        return error_new(KCACHE_ERROR_LIMIT, "no GPU has room for a buffer of %zu bytes", size);
    size = size ? size : 1;
    uint64_t padded = round_up(size, ALIGNMENT);
    struct range *gap;
    while (!(gap = find_tightest_gap(gpu, padded))) {
        kcache_error *error = grow(call, padded);
        if (error)
            return error;
    }
    struct slab *slab = gap->owner;
    if (!ranges_add(&gpu->buffers, (struct range){gap->start, size, slab}))
        return error_no_memory();
    slab->buffers++;
    *address = gap->start;
    gap->start += padded;
    gap->size -= padded;
    /* The gap after a large buffer stays unused: a small buffer there would keep the slab alive. */
    if (gap->size == 0 ||
        (slab->buffers == 1 && padded > gpu->slab_unit && padded > slab->size / 2))
        ranges_remove(&gpu->gaps, gap);
    return NULL;
}

kcache_code kcache_alloc(kcache_gpu *gpu, size_t size, uint64_t *address) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = migration_should_retry(&call, &error))
        error = allocate(&call, size, address);
    return gpu_call_end(&call, error);
}

/* Merges the gap with its neighbours. If memory runs out, the space merely stays unused. */
static void add_gap(kcache_gpu *gpu, struct range gap) {
    struct range *after = ranges_holding(&gpu->gaps, range_end(&gap), 1);
    if (after && after->owner == gap.owner) {
        gap.size += after->size;
        ranges_remove(&gpu->gaps, after);
    }
    struct range *before = ranges_holding(&gpu->gaps, gap.start - 1, 1);
    if (before && before->owner == gap.owner)
        before->size += gap.size;
    else
        ranges_add(&gpu->gaps, gap);
}

static kcache_error *release(struct gpu_call *call, uint64_t address) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = gpu_call_wait_all(call);
    if (error)
        return error;
    struct range *buffer = ranges_holding(&gpu->buffers, address, 1);
    if (!buffer || buffer->start != address)
        return error_new(KCACHE_ERROR_INVALID,
                         "0x%" PRIx64 " is not the start of a buffer, or was freed already",
                         address);
    struct slab *slab = buffer->owner;
    add_gap(gpu, (struct range){address, round_up(buffer->size, ALIGNMENT), slab});
    ranges_remove(&gpu->buffers, buffer);
    /* One small slab is kept, or a loop that allocates and frees would create a slab each time. */
    if (--slab->buffers == 0)
        release_empty_slabs(call, slab->size == gpu->slab_unit ? slab : NULL);
    return NULL;
}

kcache_code kcache_free(kcache_gpu *gpu, uint64_t address) {
    struct gpu_call call;
    if (address == 0)
        return KCACHE_OK;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    return gpu_call_end(&call, error ? error : release(&call, address));
}

static kcache_error *map(kcache_gpu *gpu, uint64_t address, uint64_t *local_address) {
    if (!local_address)
        return error_new(KCACHE_ERROR_INVALID, "kcache_map got a NULL local_address");
    kcache_error *error = heap_check(gpu, address, 1);
    if (error)
        return error;
    struct slab *slab = ranges_holding(&gpu->buffers, address, 1)->owner;
    error = own_context_map(slab->fd, slab->size, &slab->local_address);
    if (!error)
        *local_address = slab->local_address + (address - slab->address);
    return error;
}

kcache_code kcache_map(kcache_gpu *gpu, uint64_t address, uint64_t *local_address) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    return gpu_call_end(&call, error ? error : map(gpu, address, local_address));
}

void heap_free(kcache_gpu *gpu) {
    for (size_t i = 0; i < ranges_count(&gpu->slabs); i++)
        slab_free(ranges_at(&gpu->slabs, i)->owner);
    ranges_free(&gpu->slabs);
    ranges_free(&gpu->buffers);
    ranges_free(&gpu->gaps);
}
