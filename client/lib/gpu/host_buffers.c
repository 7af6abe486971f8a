#include "client/lib/gpu/host_buffers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/migration.h"
#include "client/lib/gpu/queue.h"
#include "client/lib/gpu/rpc.h"

struct host {
    void *start;
    size_t size;
    uint32_t slot;
    int fd;
};

static struct host *host_at(const kcache_gpu *gpu, size_t index) {
    return ranges_at(&gpu->hosts, index)->owner;
}

bool hosts_locate(const kcache_gpu *gpu, const void *data, struct memory_command *command) {
    const struct range *range = ranges_holding(&gpu->hosts, (uintptr_t)data, command->bytes);
    if (range) {
        command->host_slot = ((const struct host *)range->owner)->slot;
        command->host_offset = (uintptr_t)data - range->start;
    }
    return range != NULL;
}

static void host_free(struct host *host) {
    if (host->start)
        munmap(host->start, host->size);
    fork_guard_close(&host->fd);
    free(host);
}

static uint32_t vacant_slot(const kcache_gpu *gpu) {
    bool is_taken[LIMIT_HOST_BUFFERS + 1] = {0};
    for (size_t i = 0; i < ranges_count(&gpu->hosts); i++)
        is_taken[host_at(gpu, i)->slot] = true;
    return (uint32_t)((bool *)memchr(is_taken, false, sizeof is_taken) - is_taken);
}

static kcache_error *announce(struct call *call, const struct host *host, bool is_restoring) {
    struct question question = QUESTION(LAUNCH_ADD_HOST, false, .slot = host->slot,
                                        .size = host->size, .is_returning = is_restoring);
    question.fd = host->fd;
    return is_restoring ? ask_once(call, question, NULL) : ask(call, question, NULL);
}

/* The executor goes first, so that a size past the limit is refused before it takes any memory. */
static kcache_error *share(struct call *call, struct host *host) {
    host->fd = shared_memory_create("kcache-host", host->size);
    if (!fork_guard_add(&host->fd))
        return errno == EMFILE
                   ? error_no_descriptors()
                   : error_new(KCACHE_ERROR_MEMORY, "cannot make a host buffer of %zu bytes: %s",
                               host->size, strerror(errno));
    kcache_error *error = announce(call, host, false);
    if (error)
        return error;
    host->start = shared_memory_map(host->fd, host->size, NULL, MAP_POPULATE);
    if (host->start &&
        ranges_add(&call->gpu->hosts, (struct range){(uintptr_t)host->start, host->size, host}))
        return NULL;
    tell(call, QUESTION(LAUNCH_REMOVE_HOST, false, .slot = host->slot));
    return error_no_memory();
}

static kcache_error *allocate(struct call *call, size_t size, void **memory) {
    uint32_t slot = vacant_slot(call->gpu);
    if (!memory)
        return error_new(KCACHE_ERROR_INVALID, "kcache_host_alloc got a NULL memory");
    if (slot == LIMIT_HOST_BUFFERS)
        return error_new(KCACHE_ERROR_LIMIT,
                         "a kcache_gpu is limited to %d host buffers; use parts of larger ones",
                         LIMIT_HOST_BUFFERS);
    struct host *host = calloc(1, sizeof *host);
    if (!host)
        return error_no_memory();
    *host = (struct host){.size = size ? size : 1, .slot = slot};
    kcache_error *error = share(call, host);
    if (error)
        host_free(host);
    else
        *memory = host->start;
    return error;
}

kcache_code kcache_host_alloc(kcache_gpu *gpu, size_t size, void **memory) {
    struct call call;
    kcache_error *error = call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = gets_past_kernels(&call, &error))
        error = allocate(&call, size, memory);
    return call_end(&call, error);
}

static kcache_error *release(struct call *call, void *memory) {
    kcache_error *error = queues_wait(call);
    if (error)
        return error;
    struct range *range = ranges_holding(&call->gpu->hosts, (uintptr_t)memory, 1);
    if (!range || range->start != (uintptr_t)memory)
        return error_new(KCACHE_ERROR_INVALID,
                         "%p is not the start of a host buffer, or was freed already", memory);
    struct host *host = range->owner;
    ranges_remove(&call->gpu->hosts, range);
    tell(call, QUESTION(LAUNCH_REMOVE_HOST, false, .slot = host->slot));
    host_free(host);
    return NULL;
}

kcache_code kcache_host_free(kcache_gpu *gpu, void *memory) {
    struct call call;
    if (!memory)
        return KCACHE_OK;
    kcache_error *error = call_begin(&call, gpu, CALL_QUIET);
    return call_end(&call, error ? error : release(&call, memory));
}

kcache_error *hosts_restore(struct call *call) {
    kcache_error *error = NULL;
    for (size_t i = 0; !error && i < ranges_count(&call->gpu->hosts); i++)
        error = announce(call, host_at(call->gpu, i), true);
    return error;
}

void hosts_free(kcache_gpu *gpu) {
    for (size_t i = 0; i < ranges_count(&gpu->hosts); i++)
        host_free(host_at(gpu, i));
    ranges_free(&gpu->hosts);
}
