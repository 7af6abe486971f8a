#include "client/lib/gpu/call.h"

#include <errno.h>

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/executor_loss.h"

/* PROBE_INTERVAL_US bounds how long a sleeper takes to notice that its executor was killed, and
 * to ask the interrupt check. */
enum { MOST_TRIES = 5, PROBE_INTERVAL_US = 100 * 1000 };

/* Returns the latest loss if it is unreported, came during this call, or hit the call's queue. */
static kcache_error *report_loss(struct gpu_call *call, bool probes) {
    kcache_gpu *gpu = call->gpu;
    if (!executor_loss_notice(gpu, probes))
        return error_interrupted();
    if (call->kind == CALL_QUIET)
        return NULL;
    if (gpu->is_loss_unreported || gpu->losses != call->losses ||
        (call->queue && call->queue->has_lost_work)) {
        gpu->is_loss_unreported = false;
        if (call->queue)
            call->queue->has_lost_work = false;
        return error_copy(gpu->loss);
    }
    return NULL;
}

kcache_error *gpu_call_check(struct gpu_call *call, bool probes) {
    kcache_error *error = report_loss(call, probes);
    return error || call->gpu->mailbox || call->kind == CALL_QUIET ? error : gpu_attach(call);
}

static kcache_error *lock_error(int result) {
    if (result != -EDEADLK)
        return result == 0 ? NULL : error_interrupted();
    return error_new(KCACHE_ERROR_INVALID,
                     "an interrupt check, such as a signal handler, cannot use the kcache_gpu that "
                     "its thread is waiting for; make this call after the waiting call returns");
}

static kcache_error *lock_gpu(struct gpu_call *call) {
    int result = interruptible_lock(&call->gpu->lock);
    call->is_locked = result == 0;
    return lock_error(result);
}

void gpu_call_unlock(struct gpu_call *call) {
    pthread_mutex_unlock(&call->gpu->lock);
    call->is_locked = false;
}

kcache_error *gpu_call_relock(struct gpu_call *call) {
    return call_is_interrupted() ? error_interrupted() : lock_gpu(call);
}

static kcache_error *lock_staging(struct gpu_call *call) {
    int result = -pthread_mutex_trylock(&call->queue->staging_lock);
    if (result < 0) {
        /* The holder may need the gpu's lock, so make sure that this thread does not have that. */
        kcache_error *error = lock_gpu(call);
        if (error)
            return error;
        gpu_call_unlock(call);
        result = interruptible_lock(&call->queue->staging_lock);
    }
    call->has_staging_lock = result == 0;
    return lock_error(result);
}

static kcache_error *begin(struct gpu_call *call) {
    kcache_gpu *gpu = call->gpu;
    if (!gpu)
        return error_new(KCACHE_ERROR_INVALID, "the kcache_gpu or kcache_queue is NULL");
    if (gpu->fork_count != fork_count())
        return error_new(KCACHE_ERROR_INVALID, "a kcache_gpu does not work in a forked child; open "
                                               "another there with kcache_gpu_open");
    if (call->timeout_ms == 0)
        call->timeout_ms = gpu->client->timeout_ms;
    call->deadline = deadline_in(call->timeout_ms);
    kcache_error *error = call->kind == CALL_TRANSFER ? lock_staging(call) : NULL;
    if (error || (error = lock_gpu(call)))
        return error;
    call->losses = gpu->losses;
    /* A queue whose thread is awake had a live executor a moment ago, which saves the probe. */
    return gpu_call_check(call, !call->queue || call->queue->memory->executor_sleeps);
}

kcache_error *gpu_call_begin(struct gpu_call *call, kcache_gpu *gpu, enum gpu_call_kind kind) {
    *call = (struct gpu_call){.gpu = gpu, .kind = kind};
    return begin(call);
}

kcache_error *gpu_call_begin_on(struct gpu_call *call, kcache_queue *queue, enum gpu_call_kind kind,
                                uint32_t timeout_ms) {
    *call = (struct gpu_call){queue ? queue->gpu : NULL, queue, kind, .timeout_ms = timeout_ms};
    return begin(call);
}

kcache_code gpu_call_end(struct gpu_call *call, kcache_error *error) {
    if (call->is_locked)
        pthread_mutex_unlock(&call->gpu->lock);
    if (call->has_staging_lock)
        pthread_mutex_unlock(&call->queue->staging_lock);
    if (call->avoided.items)
        vector_free(&call->avoided);
    return error_raise(error);
}

kcache_error *gpu_rpc(struct gpu_call *call, struct gpu_request request, struct gpu_reply *reply) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        kcache_error *error = gpu_call_check(call, false);
        if (!error)
            error = gpu_rpc_once(call, request, reply);
        if (!error_take_if(&error, ERROR_HUNG_UP))
            return error;
        if (!executor_loss_record(call->gpu, tries > 0))
            return error_interrupted();
    }
    return error_new(KCACHE_ERROR_FAULT,
                     "several executors in a row ended without replying; see kcached's log");
}

kcache_error *gpu_call_wait(struct gpu_call *call, kcache_queue *queue, uint64_t position,
                            bool spins) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = NULL;
    queue->waiters++;
    for (; !error && queue_finished(queue) < position; spins = false) {
        uint64_t now = monotonic_us();
        if (now >= call->deadline) {
            error = gpu_call_timed_out(call, "queued work, which goes on");
        } else if (!gpu->mailbox) {
            error = gpu_attach(call);
        } else {
            uint64_t until = deadline_earlier(call->deadline, now + PROBE_INTERVAL_US);
            gpu_call_unlock(call);
            if (!interrupt_check(false))
                interrupt_check(ring_await_finish(queue->memory, position, until, spins));
            error = gpu_call_relock(call);
            if (!error)
                error = report_loss(call, queue_finished(queue) < position);
        }
    }
    queue->waiters--;
    return error;
}

kcache_error *gpu_call_wait_all(struct gpu_call *call) {
    for_each_queue (queue, call->gpu) {
        kcache_error *error = gpu_call_wait(call, queue, queue->submitted, true);
        if (error)
            return error;
    }
    return NULL;
}
