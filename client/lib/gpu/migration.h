/*
 * The driver neither loads nor gives back certain things while a kernel runs, and an executor that
 * is asked for one says ERROR_ELSEWHERE. A client then waits for its own kernels. From another
 * client's it moves away, if it would lose nothing and the daemon has an executor to spare.
 */
#pragma once

#include "client/lib/gpu/gpu.h"

/* True if `*error` was that, and the whole attempt is to be made again. Waits. */
bool gets_past_kernels(struct call *call, kcache_error **error);
