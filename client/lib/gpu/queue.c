#include "client/lib/gpu/queue.h"

#include <sys/mman.h>

#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/migration.h"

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

/* Frees the closed queues whose work has finished. */
static void reap_closed(struct gpu_call *call) {
    for_each_queue (queue, call->gpu) {
        if (queue->is_closed && queue->waiters == 0 && !queue_has_work(queue)) {
            gpu_notify(call, GPU_REQUEST(LAUNCH_CLOSE_QUEUE, -1, false, .slot = queue->slot));
            queue_free(queue);
        }
    }
}

static kcache_error *open_queue(struct gpu_call *call, kcache_queue **out) {
    kcache_gpu *gpu = call->gpu;
    struct gpu_reply reply;
    uint32_t slot = 0;
    if (!out)
        return error_new(KCACHE_ERROR_INVALID, "kcache_queue_open got a NULL queue");
    reap_closed(call);
    while (slot < LIMIT_QUEUES && gpu->queues[slot])
        slot++;
    if (slot == LIMIT_QUEUES)
        return error_new(KCACHE_ERROR_LIMIT, "a kcache_gpu is limited to %d queues; close some",
                         LIMIT_QUEUES);
    kcache_error *error =
        gpu_rpc(call, GPU_REQUEST(LAUNCH_OPEN_QUEUE, -1, true, .slot = slot), &reply);
    if (error)
        return error;
    struct queue_memory *memory = gpu_reply_map(&reply, sizeof *memory);
    kcache_queue *queue = memory ? calloc(1, sizeof *queue) : NULL;
    if (!queue) {
        if (memory)
            munmap(memory, sizeof *memory);
        return error_no_memory();
    }
    *queue = (kcache_queue){.gpu = gpu, .slot = slot, .memory = memory};
    gpu_mutex_init(&queue->staging_lock);
    *out = gpu->queues[slot] = queue;
    return NULL;
}

kcache_code kcache_queue_open(kcache_gpu *gpu, kcache_queue **queue) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_PLAIN);
    for (bool tries = !error; tries; tries = migration_should_retry(&call, &error))
        error = open_queue(&call, queue);
    return gpu_call_end(&call, error);
}

void kcache_queue_close(kcache_queue *queue) {
    struct gpu_call call;
    if (!queue)
        return;
    kcache_gpu *gpu = queue->gpu;
    /* If this call cannot get the lock, a later one frees the queue. Any thread may now do that. */
    queue->is_closed = true;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    if (!error)
        reap_closed(&call);
    kcache_error_free(error);
    gpu_call_end(&call, NULL);
}

/* Reads the executor's position only if it must, because the executor writes that cache line. */
bool queue_has_room(kcache_queue *queue, size_t size) {
    return queue->submitted + size - queue->known_finished <= RING_BYTES ||
           queue->submitted + size - queue_finished(queue) <= RING_BYTES;
}

/* Sleeping until half the ring is free costs one wake-up for a thousand launches. */
kcache_error *queue_make_room(struct gpu_call *call, size_t size) {
    kcache_queue *queue = call->queue;
    kcache_error *error = NULL;
    while (!error && !queue_has_room(queue, size))
        error = gpu_call_wait(call, queue, queue->submitted - RING_BYTES / 2, false);
    return error || call->gpu->mailbox ? error : gpu_attach(call);
}

void queue_write(kcache_queue *queue, size_t offset, const void *bytes, size_t size) {
    ring_write(queue->memory->ring, RING_BYTES, queue->submitted + offset, bytes, size);
}

void queue_submit(kcache_queue *queue, size_t size) {
    queue->submitted += size;
    ring_submit(queue->memory, queue->submitted);
}

kcache_error *queue_push(struct gpu_call *call, const struct command_header *command) {
    kcache_error *error = queue_make_room(call, command->size);
    if (!error) {
        queue_write(call->queue, 0, command, command->size);
        queue_submit(call->queue, command->size);
    }
    return error;
}

kcache_error *queue_push_bare(struct gpu_call *call, enum command_type type) {
    return queue_push(call, &(struct command_header){type, 0, sizeof(struct command_header)});
}

kcache_error *queue_confirm(struct gpu_call *call, uint64_t position) {
    struct queue_memory *memory = call->queue->memory;
    kcache_error *error = gpu_call_wait(call, call->queue, position, true);
    if (error || memory->refusal == 0)
        return error;
    error = error_new((kcache_code)memory->refusal, "%.*s", SENTENCE_BYTES, memory->refusal_text);
    memory->refusal = 0;
    return error;
}

kcache_error *queue_sync(struct gpu_call *call) {
    kcache_error *error = queue_has_work(call->queue) ? queue_push_bare(call, COMMAND_MARK) : NULL;
    return error ? error : queue_confirm(call, call->queue->submitted);
}

kcache_code kcache_queue_sync(kcache_queue *queue, uint32_t timeout_ms) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_PLAIN, timeout_ms);
    return gpu_call_end(&call, error ? error : queue_sync(&call));
}

kcache_code kcache_queue_start_timer(kcache_queue *queue) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_PLAIN, 0);
    if (!error)
        error = queue_push_bare(&call, COMMAND_START_TIMER);
    if (!error)
        queue->is_timing = true;
    return gpu_call_end(&call, error);
}

static kcache_error *stop_timer(struct gpu_call *call, double *seconds) {
    kcache_queue *queue = call->queue;
    if (!seconds)
        return error_new(KCACHE_ERROR_INVALID, "kcache_queue_stop_timer got a NULL seconds");
    kcache_error *error = queue_push_bare(call, COMMAND_STOP_TIMER);
    if (error)
        return error;
    queue->is_timing = false;
    error = queue_confirm(call, queue->submitted);
    if (!error)
        *seconds = (double)queue->memory->timed_ns / 1e9;
    return error;
}

kcache_code kcache_queue_stop_timer(kcache_queue *queue, double *seconds) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_PLAIN, 0);
    return gpu_call_end(&call, error ? error : stop_timer(&call, seconds));
}
