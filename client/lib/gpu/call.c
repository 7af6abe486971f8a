#include "client/lib/gpu/call.h"

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/executor_loss.h"

/* PROBE_INTERVAL_US bounds how long a sleeper takes to notice that its executor was killed. */
enum { MOST_TRIES = 5, PROBE_INTERVAL_US = 100 * 1000 };

/* Returns the latest loss if it is unreported, came during this call, or hit the call's queue. */
static kcache_error *report_loss(struct gpu_call *call, bool probes) {
    kcache_gpu *gpu = call->gpu;
    executor_loss_notice(gpu, probes);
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
    if (call->kind == CALL_TRANSFER)
        pthread_mutex_lock(&call->queue->staging_lock);
    pthread_mutex_lock(&gpu->lock);
    call->is_locked = true;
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
    if (call->is_locked && call->kind == CALL_TRANSFER)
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
        executor_loss_record(call->gpu, tries > 0);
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
            pthread_mutex_unlock(&gpu->lock);
            ring_await_finish(queue->memory, position,
                              deadline_earlier(call->deadline, now + PROBE_INTERVAL_US), spins);
            pthread_mutex_lock(&gpu->lock);
            error = report_loss(call, queue_finished(queue) < position);
        }
    }
    queue->waiters--;
    return error;
}

kcache_error *gpu_call_wait_all(struct gpu_call *call) {
    kcache_error *error = NULL;
    for_each_queue (queue, call->gpu) {
        if (!error)
            error = gpu_call_wait(call, queue, queue->submitted, true);
    }
    return error;
}
