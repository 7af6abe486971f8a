#include "client/lib/gpu/migration.h"

#include <poll.h>

#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/queue.h"

/* A move costs about as much as the wait before it. */
enum { RETRY_PAUSE_MS = 25, WAIT_BEFORE_MOVE_US = 250 * 1000 };

static kcache_error *wait_or_move(struct call *call) {
    kcache_gpu *gpu = call->gpu;
    if (queues_have_work(gpu))
        return queues_wait(call);
    if (monotonic_us() >= call->move_at_us && !gpu->is_exclusive && !loaded_has_state(gpu) &&
        !queues_are_timing(gpu)) {
        kcache_error *error = move_elsewhere(call);
        call->move_at_us = monotonic_us() + WAIT_BEFORE_MOVE_US;
        if (!error_take_if(&error, KCACHE_ERROR_LIMIT))
            return error;
    }
    pthread_mutex_unlock(&gpu->lock);
    poll(NULL, 0, RETRY_PAUSE_MS);
    pthread_mutex_lock(&gpu->lock);
    return monotonic_us() < call->deadline ? call_check(call, true)
                                           : call_timed_out(call, "a turn");
}

bool gets_past_kernels(struct call *call, kcache_error **error) {
    bool is_held_up = error_take_if(error, ERROR_ELSEWHERE);
    if (is_held_up && call->move_at_us == 0)
        call->move_at_us = monotonic_us() + WAIT_BEFORE_MOVE_US;
    if (is_held_up)
        *error = wait_or_move(call);
    if (call->move_at_us != 0 && error_take_if(error, KCACHE_ERROR_TIMEOUT))
        *error =
            call_timed_out(call, "a running kernel, beside which the driver loads no module and "
                                 "unpins no memory; get both early, or use an exclusive executor");
    return is_held_up && !*error;
}
