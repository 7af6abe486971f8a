#include "client/lib/gpu/host_buffers.h"

#include <errno.h>
#include <sys/mman.h>

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/migration.h"

bool host_buffers_locate(const kcache_gpu *gpu, const void *data, struct memory_command *command) {
    const struct range *range = ranges_holding(&gpu->hosts, (uintptr_t)data, command->bytes);
    if (range) {
        command->host_slot = ((const struct host_buffer *)range->owner)->slot;
        command->host_offset = (uintptr_t)data - range->start;
    }
    return range != NULL;
}

static void host_free(struct host_buffer *host) {
    if (host->start)
        munmap(host->start, host->size);
    fork_guard_close(&host->fd);
    free(host);
}

static uint32_t vacant_slot(const kcache_gpu *gpu) {
    bool is_taken[LIMIT_HOST_BUFFERS + 1] = {0};
    for (size_t i = 0; i < ranges_count(&gpu->hosts); i++)
        is_taken[((struct host_buffer *)ranges_at(&gpu->hosts, i)->owner)->slot] = true;
    return (uint32_t)((bool *)memchr(is_taken, false, sizeof is_taken) - is_taken);
}

/* The executor is asked first, so that a size over the limit is refused before it is in use. */
static kcache_error *share(struct gpu_call *call, struct host_buffer *host) {
    host->fd = shared_memory_create("kcache-host", host->size);
    if (!fork_guard_add(&host->fd))
        return errno == EMFILE
                   ? error_no_descriptors()
                   : error_new(KCACHE_ERROR_MEMORY, "cannot make a host buffer of %zu bytes: %s",
                               host->size, strerror(errno));
    kcache_error *error = gpu_rpc(
        call, GPU_REQUEST(LAUNCH_ADD_HOST, host->fd, false, .slot = host->slot, .size = host->size),
        NULL);
    if (error)
        return error;
    host->start = shared_memory_map(host->fd, host->size, NULL, MAP_POPULATE);
    if (host->start &&
        ranges_add(&call->gpu->hosts, (struct range){(uintptr_t)host->start, host->size, host}))
        return NULL;
    gpu_notify(call, GPU_REQUEST(LAUNCH_REMOVE_HOST, -1, false, .slot = host->slot));
    return error_no_memory();
}

static kcache_error *allocate(struct gpu_call *call, size_t size, void **memory) {
    uint32_t slot = vacant_slot(call->gpu);
    if (!memory)
        return error_new(KCACHE_ERROR_INVALID, "kcache_host_alloc got a NULL memory");
    if (slot == LIMIT_HOST_BUFFERS)
        return error_new(KCACHE_ERROR_LIMIT,
                         "a kcache_gpu is limited to %d host buffers; use parts of larger ones",
                         LIMIT_HOST_BUFFERS);
    struct host_buffer *host = calloc(1, sizeof *host);
    if (!host)
        return error_no_memory();
    *host = (struct host_buffer){.size = size ? size : 1, .slot = slot};
    kcache_error *error = share(call, host);
    if (error)
        host_free(host);
    else
        *memory = host->start;
    return error;
}

kcache_code kcache_host_alloc(kcache_gpu *gpu, size_t size, void **memory) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = migration_should_retry(&call, &error))
        error = allocate(&call, size, memory);
    return gpu_call_end(&call, error);
}

static kcache_error *release(struct gpu_call *call, void *memory) {
    kcache_error *error = gpu_call_wait_all(call);
    if (error)
        return error;
    struct range *range = ranges_holding(&call->gpu->hosts, (uintptr_t)memory, 1);
    if (!range || range->start != (uintptr_t)memory)
        return error_new(KCACHE_ERROR_INVALID,
                         "%p is not the start of a host buffer, or was freed already", memory);
    struct host_buffer *host = range->owner;
    ranges_remove(&call->gpu->hosts, range);
    gpu_notify(call, GPU_REQUEST(LAUNCH_REMOVE_HOST, -1, false, .slot = host->slot));
    host_free(host);
    return NULL;
}

kcache_code kcache_host_free(kcache_gpu *gpu, void *memory) {
    struct gpu_call call;
    if (!memory)
        return KCACHE_OK;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    return gpu_call_end(&call, error ? error : release(&call, memory));
}

void host_buffers_free(kcache_gpu *gpu) {
    for (size_t i = 0; i < ranges_count(&gpu->hosts); i++)
        host_free(ranges_at(&gpu->hosts, i)->owner);
    ranges_free(&gpu->hosts);
}
