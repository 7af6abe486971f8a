/* Opening and closing a gpu, and what every call on one starts and ends with. */
#include "client/lib/gpu/gpu.h"

#include <stdlib.h>

#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/executor_loss.h"
#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/heap.h"
#include "client/lib/gpu/host_buffers.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/queue.h"

bool error_take_if(kcache_error **error, kcache_code code) {
    if (!*error || (*error)->code != code)
        return false;
    kcache_error_free(*error);
    *error = NULL;
    return true;
}

kcache_error *call_timed_out(const struct call *call, const char *what) {
    return error_new(KCACHE_ERROR_TIMEOUT, "the time-out of %u ms passed while waiting for %s",
                     call->timeout_ms, what);
}

kcache_error *call_report_loss(struct call *call, bool probes) {
    kcache_gpu *gpu = call->gpu;
    loss_notice(gpu, probes);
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

kcache_error *call_check(struct call *call, bool probes) {
    kcache_error *error = call_report_loss(call, probes);
    return error || call->gpu->mailbox || call->kind == CALL_QUIET ? error : attach(call);
}

static kcache_error *begin(struct call *call) {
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
    /* A queue's thread that is awake was alive a moment ago. */
    return call_check(call, !call->queue || call->queue->memory->executor_sleeps);
}

kcache_error *call_begin(struct call *call, kcache_gpu *gpu, enum call_kind kind) {
    *call = (struct call){.gpu = gpu, .kind = kind};
    return begin(call);
}

kcache_error *call_begin_on(struct call *call, kcache_queue *queue, enum call_kind kind) {
    *call = (struct call){.gpu = queue ? queue->gpu : NULL, .queue = queue, .kind = kind};
    return begin(call);
}

kcache_error *call_begin_within(struct call *call, kcache_queue *queue, uint32_t timeout_ms) {
    *call =
        (struct call){.gpu = queue ? queue->gpu : NULL, .queue = queue, .timeout_ms = timeout_ms};
    return begin(call);
}

kcache_code call_end(struct call *call, kcache_error *error) {
    if (call->is_locked)
        pthread_mutex_unlock(&call->gpu->lock);
    if (call->is_locked && call->kind == CALL_TRANSFER)
        pthread_mutex_unlock(&call->queue->staging_lock);
    if (call->avoided.data)
        buffer_free(&call->avoided);
    return error_raise(error);
}

kcache_code kcache_gpu_open(kcache_client *client, const kcache_gpu_options *given,
                            kcache_gpu **out) {
    kcache_gpu_options options = KCACHE_GPU_OPTIONS_INIT;
    kcache_error *error =
        given ? READ_SIZED_STRUCT(&options, given, kcache_gpu_options, flags) : NULL;
    if (error)
        return error_raise(error);
    if (!client || !out || (options.flags & ~KCACHE_GPU_EXCLUSIVE))
        return FAIL(KCACHE_ERROR_INVALID, "kcache_gpu_open got a NULL argument or an unknown flag");
    kcache_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return error_raise(error_no_memory());
    pthread_mutex_init(&gpu->lock, NULL);
    gpu->fork_count = fork_count();
    gpu->executor.socket = -1;
    gpu->is_exclusive = options.flags & KCACHE_GPU_EXCLUSIVE;
    gpu->client = client_new(client->socket_path, client->may_start, client->timeout_ms);

    struct call call = {0};
    kcache_code code =
        call_end(&call, gpu->client ? call_begin(&call, gpu, CALL_PLAIN) : error_no_memory());
    if (code == KCACHE_OK)
        *out = gpu;
    else
        kcache_gpu_close(gpu);
    return code;
}

/* In a forked child its descriptors are closed already, and the rest may be half changed. */
void kcache_gpu_close(kcache_gpu *gpu) {
    if (!gpu || gpu->fork_count != fork_count())
        return;
    detach(gpu);
    queues_free(gpu);
    loaded_free_all(gpu);
    hosts_free(gpu);
    heap_free(gpu);
    hang_up_on_daemon(gpu);
    kcache_disconnect(gpu->client);
    kcache_error_free(gpu->loss);
    buffer_free(&gpu->output);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}
