/* Noticing that the executor has ended, and deciding whether that was a loss (gpu.h). Both
 * functions return false if the call is interrupted while they wait, and leave the loss to the next
 * call. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Calls executor_loss_record if the mailbox says that the executor has ended. With `probes` it also
 * polls the socket, which costs a system call but reveals an executor that was killed. */
bool executor_loss_notice(kcache_gpu *gpu, bool probes);

/* Detaches. After a loss, also drops all queued work and keeps an error for calls to report. With
 * `suspects_request`, a crash always counts as a loss, since our request may have caused it. */
bool executor_loss_record(kcache_gpu *gpu, bool suspects_request);
