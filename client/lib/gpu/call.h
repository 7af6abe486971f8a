/* What every public function on a kcache_gpu does: lock, report losses, attach, and wait. */
#pragma once

#include "client/lib/gpu/rpc.h"

/* These lock the gpu, and then act as gpu_call_check. Call gpu_call_end even if they fail. A
 * `timeout_ms` of 0 stands for the client's time-out. */
kcache_error *gpu_call_begin(struct gpu_call *call, kcache_gpu *gpu, enum gpu_call_kind kind);
kcache_error *gpu_call_begin_on(struct gpu_call *call, kcache_queue *queue, enum gpu_call_kind kind,
                                uint32_t timeout_ms);
/* Unlocks, makes `error` the thread's last error, and returns its code. */
kcache_code gpu_call_end(struct gpu_call *call, kcache_error *error);

/* These two go around a wait. If the call is interrupted, the gpu stays unlocked. */
void gpu_call_unlock(struct gpu_call *call);
kcache_error *gpu_call_relock(struct gpu_call *call);

/* Reports a loss, or else attaches if there is no executor. For `probes`, see executor_loss.h. */
kcache_error *gpu_call_check(struct gpu_call *call, bool probes);

/* As gpu_rpc_once, but asks the next executor if this one ends and nothing is lost. */
kcache_error *gpu_rpc(struct gpu_call *call, struct gpu_request request, struct gpu_reply *reply);

/* These wait for one queue to reach `position`, or for all that the queues hold now. They may
 * unlock, and may succeed while there is no executor. */
kcache_error *gpu_call_wait(struct gpu_call *call, kcache_queue *queue, uint64_t position,
                            bool spins);
kcache_error *gpu_call_wait_all(struct gpu_call *call);
