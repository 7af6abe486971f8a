#include "client/lib/gpu/queue.h"

#include "client/lib/gpu/attach.h"

/* How soon a sleeper notices an executor that died without a word. */
enum { PROBE_INTERVAL_US = 100 * 1000 };

static uint64_t read_finished(kcache_queue *queue) {
    uint64_t finished = queue->memory->finished;
    if (finished > queue->known_finished && finished <= queue->submitted)
        queue->known_finished = finished;
    return queue->known_finished;
}

bool queue_has_work(kcache_queue *queue) {
    return read_finished(queue) < queue->submitted;
}

/* The executor's position is read only when it must be: its cache line is the executor's. */
bool queue_has_room(kcache_queue *queue, size_t size) {
    return queue->submitted + size - queue->known_finished <= RING_BYTES ||
           queue->submitted + size - read_finished(queue) <= RING_BYTES;
}

static kcache_error *wait_on(struct call *call, kcache_queue *queue, uint64_t position,
                             bool spins) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = NULL;
    queue->waiters++;
    for (; !error && read_finished(queue) < position; spins = false) {
        uint64_t now = monotonic_us();
        if (now >= call->deadline) {
            error = call_timed_out(call, "queued work, which goes on");
        } else if (!gpu->mailbox) {
            error = attach(call);
        } else {
            pthread_mutex_unlock(&gpu->lock);
            ring_await_finish(queue->memory, position,
                              deadline_earlier(call->deadline, now + PROBE_INTERVAL_US), spins);
            pthread_mutex_lock(&gpu->lock);
            error = call_report_loss(call, read_finished(queue) < position);
        }
    }
    queue->waiters--;
    return error;
}

kcache_error *queue_wait(struct call *call, uint64_t position) {
    return wait_on(call, call->queue, position, true);
}

/* Sleeping until half the ring is free costs one wake-up for a thousand launches. */
kcache_error *queue_make_room(struct call *call, size_t size) {
    kcache_queue *queue = call->queue;
    kcache_error *error = NULL;
    while (!error && !queue_has_room(queue, size))
        error = wait_on(call, queue, queue->submitted - RING_BYTES / 2, false);
    return error || call->gpu->mailbox ? error : attach(call);
}

void queue_write(kcache_queue *queue, size_t offset, const void *bytes, size_t size) {
    ring_write(queue->memory->ring, RING_BYTES, queue->submitted + offset, bytes, size);
}

void queue_submit(kcache_queue *queue, size_t size) {
    queue->submitted += size;
    ring_submit(queue->memory, queue->submitted);
}

kcache_error *queue_push(struct call *call, const struct command_header *command) {
    kcache_error *error = queue_make_room(call, command->size);
    if (!error) {
        queue_write(call->queue, 0, command, command->size);
        queue_submit(call->queue, command->size);
    }
    return error;
}

static kcache_error *push_bare(struct call *call, enum command_type type) {
    return queue_push(call, &(struct command_header){type, 0, sizeof(struct command_header)});
}

kcache_error *queue_mark(struct call *call) {
    return push_bare(call, COMMAND_MARK);
}

kcache_error *queue_confirm(struct call *call, uint64_t position) {
    struct queue_memory *memory = call->queue->memory;
    kcache_error *error = queue_wait(call, position);
    if (error || memory->refusal == 0)
        return error;
    error = error_new((kcache_code)memory->refusal, "%.*s", SENTENCE_BYTES, memory->refusal_text);
    memory->refusal = 0;
    return error;
}

kcache_error *queue_sync(struct call *call) {
    kcache_error *error = queue_has_work(call->queue) ? queue_mark(call) : NULL;
    return error ? error : queue_confirm(call, call->queue->submitted);
}

kcache_code kcache_queue_sync(kcache_queue *queue, uint32_t timeout_ms) {
    struct call call;
    kcache_error *error = call_begin_within(&call, queue, timeout_ms);
    return call_end(&call, error ? error : queue_sync(&call));
}

kcache_code kcache_queue_start_timer(kcache_queue *queue) {
    struct call call;
    kcache_error *error = call_begin_on(&call, queue, CALL_PLAIN);
    if (!error)
        error = push_bare(&call, COMMAND_START_TIMER);
    if (!error)
        queue->is_timing = true;
    return call_end(&call, error);
}

static kcache_error *stop_timer(struct call *call, double *seconds) {
    kcache_queue *queue = call->queue;
    if (!seconds)
        return error_new(KCACHE_ERROR_INVALID, "kcache_queue_stop_timer got a NULL seconds");
    kcache_error *error = push_bare(call, COMMAND_STOP_TIMER);
    if (error)
        return error;
    queue->is_timing = false;
    error = queue_confirm(call, queue->submitted);
    if (!error)
        *seconds = (double)queue->memory->timed_ns / 1e9;
    return error;
}

kcache_code kcache_queue_stop_timer(kcache_queue *queue, double *seconds) {
    struct call call;
    kcache_error *error = call_begin_on(&call, queue, CALL_PLAIN);
    return call_end(&call, error ? error : stop_timer(&call, seconds));
}

kcache_error *queues_wait(struct call *call) {
    kcache_error *error = NULL;
    for_each_queue (queue, call->gpu) {
        if (!error)
            error = wait_on(call, queue, queue->submitted, true);
    }
    return error;
}

bool queues_have_work(const kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        if (queue_has_work(queue))
            return true;
    }
    return false;
}

bool queues_are_timing(const kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        if (queue->is_timing)
            return true;
    }
    return false;
}

void queues_drop_work(kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        queue->has_lost_work |= queue_has_work(queue);
        queue->known_finished = queue->submitted;
        queue->is_timing = false;
        queue->memory->refusal = 0;
        ring_wake_client(queue->memory);
    }
}

bool unfinished_next_launch(struct unfinished *rest, struct launch_command *launch) {
    for (; rest->slot < LIMIT_QUEUES; rest->slot++, rest->position = 0) {
        kcache_queue *queue = rest->gpu->queues[rest->slot];
        if (queue && rest->position == 0)
            rest->position = read_finished(queue);
        while (queue && rest->position < queue->submitted) {
            ring_read(queue->memory->ring, RING_BYTES, rest->position, launch, sizeof *launch);
            rest->position += launch->header.size ? launch->header.size : RING_BYTES;
            if (launch->header.type == COMMAND_LAUNCH)
                return true;
        }
    }
    return false;
}
