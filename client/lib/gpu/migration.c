#include "client/lib/gpu/migration.h"

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/executor_loss.h"

/* A migration costs about as much as the wait that precedes it. */
enum { RETRY_PAUSE_MS = 25, MIGRATION_DELAY_US = 250 * 1000 };

static bool queues_are_timing(const kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        if (queue->is_timing && !queue->is_closed)
            return true;
    }
    return false;
}

/* The queues must be idle. The old executor is left only once the daemon has granted another. That
 * takes a second connection, as the daemon would not answer on the first until we had left. */
static kcache_error *migrate(struct gpu_call *call) {
    kcache_gpu *gpu = call->gpu;
    struct daemon_connection *daemon = NULL;
    int socket = -1;
    vector_push(&call->avoided, gpu->executor_id);
    kcache_error *error = gpu_request_executor(call, &daemon, &socket, &gpu->executor_id);
    if (error) {
        gpu_hang_up(&daemon);
        call->avoided.count = 0;
        error_take_if(&error, ERROR_HUNG_UP);
        return error;
    }
    if (!executor_loss_notice(gpu, true)) {
        fork_guard_close(&socket);
        gpu_hang_up(&daemon);
        return error_interrupted();
    }
    gpu_detach(gpu);
    gpu_hang_up(&gpu->daemon);
    gpu->daemon = daemon;
    channel_init(&gpu->executor, socket, LIMIT_REPLY_BYTES, true);
    return gpu_call_check(call, false);
}

static kcache_error *wait_or_migrate(struct gpu_call *call) {
    kcache_gpu *gpu = call->gpu;
    if (gpu_has_work(gpu))
        return gpu_call_wait_all(call);
    if (monotonic_us() >= call->migrate_at_us && !gpu->is_exclusive && !gpu_has_state(gpu) &&
        !queues_are_timing(gpu)) {
        kcache_error *error = migrate(call);
        call->migrate_at_us = monotonic_us() + MIGRATION_DELAY_US;
        if (!error_take_if(&error, KCACHE_ERROR_LIMIT))
            return error;
    }
    gpu_call_unlock(call);
    interruptible_poll(NULL, deadline_in(RETRY_PAUSE_MS));
    kcache_error *error = gpu_call_relock(call);
    if (error)
        return error;
    return monotonic_us() < call->deadline ? gpu_call_check(call, true)
                                           : gpu_call_timed_out(call, "a turn on the GPU");
}

bool migration_should_retry(struct gpu_call *call, kcache_error **error) {
    bool is_held_up = error_take_if(error, ERROR_ELSEWHERE);
    if (is_held_up && call->migrate_at_us == 0)
        call->migrate_at_us = monotonic_us() + MIGRATION_DELAY_US;
    if (is_held_up)
        *error = wait_or_migrate(call);
    if (call->migrate_at_us != 0 && error_take_if(error, KCACHE_ERROR_TIMEOUT))
        *error = gpu_call_timed_out(
            call, "a running kernel, beside which the driver loads no module and "
                  "unpins no memory; get both early, or use an exclusive executor");
    return is_held_up && !*error;
}
