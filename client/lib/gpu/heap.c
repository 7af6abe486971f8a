#include "client/lib/gpu/heap.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/migration.h"
#include "client/lib/gpu/own_context.h"
#include "client/lib/gpu/queue.h"
#include "client/lib/gpu/rpc.h"

/* Each slab takes a descriptor, so they grow with what is held. */
enum { ALIGNMENT = 256, GROWTH_FRACTION = 4, LARGEST_SHARED_SLAB = 1 << 30 };
#define LARGEST_BUFFER (1ULL << 50)

struct slab {
    uint64_t address, size;
    int fd;
    size_t buffers;
    uint64_t local_address; /* in the caller's own context, or 0 */
};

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
        driver_unmap(slab->local_address, slab->size);
    fork_guard_close(&slab->fd);
    free(slab);
}

static void release_slab(struct call *call, struct slab *slab) {
    kcache_gpu *gpu = call->gpu;
    uint64_t address = slab->address, end = address + slab->size;
    for (struct range *gap; (gap = ranges_after(&gpu->gaps, address)) && gap->start < end;)
        ranges_remove(&gpu->gaps, gap);
    struct range *listed = ranges_holding(&gpu->slabs, address, 1);
    if (listed)
        ranges_remove(&gpu->slabs, listed);
    gpu->slab_bytes -= slab->size;
    slab_free(slab);
    tell(call, QUESTION(LAUNCH_FREE_SLAB, false, .address = address));
}

static void release_empty_slabs(struct call *call, const struct slab *kept) {
    for (size_t i = ranges_count(&call->gpu->slabs); i-- > 0;) {
        struct slab *slab = ranges_at(&call->gpu->slabs, i)->owner;
        if (slab->buffers == 0 && slab != kept)
            release_slab(call, slab);
    }
}

static kcache_error *add_slab(struct call *call, uint64_t size) {
    kcache_gpu *gpu = call->gpu;
    struct answer answer;
    struct slab *slab = calloc(1, sizeof *slab);
    if (!slab)
        return error_no_memory();
    kcache_error *error = ask(call, QUESTION(LAUNCH_CREATE_SLAB, true, .size = size), &answer);
    if (error) {
        free(slab);
        return error;
    }
    *slab = (struct slab){.address = answer.message.address, .size = size, .fd = answer.fd};
    struct range whole = {slab->address, size, slab};
    gpu->slab_bytes += size;
    if (ranges_add(&gpu->slabs, whole) && ranges_add(&gpu->gaps, whole))
        return NULL;
    release_slab(call, slab);
    return error_no_memory();
}

static kcache_error *grow(struct call *call, uint64_t size) {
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

static kcache_error *allocate(struct call *call, size_t size, uint64_t *address) {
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
    /* A small buffer behind a large one would keep all of it from being given back. */
    if (gap->size == 0 ||
        (slab->buffers == 1 && padded > gpu->slab_unit && padded > slab->size / 2))
        ranges_remove(&gpu->gaps, gap);
    return NULL;
}

kcache_code kcache_alloc(kcache_gpu *gpu, size_t size, uint64_t *address) {
    struct call call;
    kcache_error *error = call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = gets_past_kernels(&call, &error))
        error = allocate(&call, size, address);
    return call_end(&call, error);
}

/* Without memory for the note, the space stays unused until its slab is released. */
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

static kcache_error *release(struct call *call, uint64_t address) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = queues_wait(call);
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
    /* One small slab is kept, or a loop that allocates and frees would make one each time. */
    if (--slab->buffers == 0)
        release_empty_slabs(call, slab->size == gpu->slab_unit ? slab : NULL);
    return NULL;
}

kcache_code kcache_free(kcache_gpu *gpu, uint64_t address) {
    struct call call;
    if (address == 0)
        return KCACHE_OK;
    kcache_error *error = call_begin(&call, gpu, CALL_QUIET);
    return call_end(&call, error ? error : release(&call, address));
}

static kcache_error *map(kcache_gpu *gpu, uint64_t address, uint64_t *local_address) {
    if (!local_address)
        return error_new(KCACHE_ERROR_INVALID, "kcache_map got a NULL local_address");
    kcache_error *error = heap_check(gpu, address, 1);
    if (error)
        return error;
    struct slab *slab = ranges_holding(&gpu->buffers, address, 1)->owner;
    error = driver_map(slab->fd, slab->size, &slab->local_address);
    if (!error)
        *local_address = slab->local_address + (address - slab->address);
    return error;
}

kcache_code kcache_map(kcache_gpu *gpu, uint64_t address, uint64_t *local_address) {
    struct call call;
    kcache_error *error = call_begin(&call, gpu, CALL_QUIET);
    return call_end(&call, error ? error : map(gpu, address, local_address));
}

kcache_error *heap_restore(struct call *call) {
    kcache_error *error = NULL;
    for (size_t i = 0; !error && i < ranges_count(&call->gpu->slabs); i++) {
        const struct slab *slab = ranges_at(&call->gpu->slabs, i)->owner;
        struct question question =
            QUESTION(LAUNCH_IMPORT_SLAB, false, .address = slab->address, .size = slab->size);
        question.fd = slab->fd;
        error = ask_once(call, question, NULL);
    }
    return error;
}

void heap_free(kcache_gpu *gpu) {
    for (size_t i = 0; i < ranges_count(&gpu->slabs); i++)
        slab_free(ranges_at(&gpu->slabs, i)->owner);
    ranges_free(&gpu->slabs);
    ranges_free(&gpu->buffers);
    ranges_free(&gpu->gaps);
}
