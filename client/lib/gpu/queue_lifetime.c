/* Opening and closing queues, and carrying them over to another executor. */
#include <stdlib.h>
#include <sys/mman.h>

#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/migration.h"
#include "client/lib/gpu/queue.h"
#include "client/lib/gpu/rpc.h"

static void queue_free(kcache_queue *queue) {
    queue->gpu->queues[queue->slot] = NULL;
    munmap(queue->memory, sizeof *queue->memory);
    pthread_mutex_destroy(&queue->staging_lock);
    free(queue);
}

void queues_free(kcache_gpu *gpu) {
    for_each_queue (queue, gpu)
        queue_free(queue);
}

static void reap_closed(struct call *call) {
    for_each_queue (queue, call->gpu) {
        if (queue->is_closed && queue->waiters == 0 && !queue_has_work(queue)) {
            tell(call, QUESTION(LAUNCH_CLOSE_QUEUE, false, .slot = queue->slot));
            queue_free(queue);
        }
    }
}

static struct queue_memory *map_memory(struct answer *answer) {
    struct queue_memory *memory = shared_memory_map(answer->fd, sizeof *memory, NULL, 0);
    fork_guard_close(&answer->fd);
    return memory;
}

static kcache_error *open_queue(struct call *call, kcache_queue **out) {
    kcache_gpu *gpu = call->gpu;
    struct answer answer;
    uint32_t slot = 0;
    if (!out)
        return error_new(KCACHE_ERROR_INVALID, "kcache_queue_open got a NULL queue");
    reap_closed(call);
    while (slot < LIMIT_QUEUES && gpu->queues[slot])
        slot++;
    if (slot == LIMIT_QUEUES)
        return error_new(KCACHE_ERROR_LIMIT, "a kcache_gpu is limited to %d queues; close some",
                         LIMIT_QUEUES);
    kcache_error *error = ask(call, QUESTION(LAUNCH_OPEN_QUEUE, true, .slot = slot), &answer);
    if (error)
        return error;
    struct queue_memory *memory = map_memory(&answer);
    kcache_queue *queue = memory ? calloc(1, sizeof *queue) : NULL;
    if (!queue) {
        if (memory)
            munmap(memory, sizeof *memory);
        return error_no_memory();
    }
    *queue = (kcache_queue){.gpu = gpu, .slot = slot, .memory = memory};
    pthread_mutex_init(&queue->staging_lock, NULL);
    *out = gpu->queues[slot] = queue;
    return NULL;
}

kcache_code kcache_queue_open(kcache_gpu *gpu, kcache_queue **queue) {
    struct call call;
    kcache_error *error = call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = gets_past_kernels(&call, &error))
        error = open_queue(&call, queue);
    return call_end(&call, error);
}

void kcache_queue_close(kcache_queue *queue) {
    struct call call;
    if (!queue)
        return;
    kcache_error *error = call_begin(&call, queue->gpu, CALL_QUIET);
    if (!error) {
        queue->is_closed = true;
        queue->is_timing = false;
        reap_closed(&call);
    }
    kcache_error_free(error);
    call_end(&call, NULL);
}

static kcache_error *carry_over(struct call *call, kcache_queue *queue) {
    struct queue_memory *old = queue->memory;
    struct answer answer;
    queue_has_work(queue); /* brings known_finished up to date */
    kcache_error *error =
        ask_once(call,
                 QUESTION(LAUNCH_OPEN_QUEUE, true, .slot = queue->slot,
                          .position = queue->known_finished, .is_returning = true),
                 &answer);
    struct queue_memory *new = error ? NULL : map_memory(&answer);
    if (!new)
        return error ? error : error_no_memory();
    new->timed_ns = old->timed_ns;
    new->refusal = old->refusal;
    memcpy(new->refusal_text, old->refusal_text, sizeof old->refusal_text);
    memcpy(new->ring, old->ring, sizeof old->ring);
    memcpy(new->staging, old->staging, sizeof old->staging);
    if (mremap(new, sizeof *new, sizeof *new, MREMAP_MAYMOVE | MREMAP_FIXED, old) != MAP_FAILED)
        return NULL;
    munmap(new, sizeof *new);
    return error_no_memory();
}

kcache_error *queues_restore(struct call *call) {
    for_each_queue (queue, call->gpu) {
        kcache_error *error = carry_over(call, queue);
        if (error)
            return error;
    }
    for_each_queue (queue, call->gpu)
        queue_submit(queue, 0);
    return NULL;
}
