/* Gets an executor from the daemon, and gives it all that the gpu holds. */
#pragma once

#include "client/lib/gpu/gpu.h"

kcache_error *attach(struct call *call);

/* Leaves the executor, if there is one. Unfinished commands stay for the next. */
void detach(kcache_gpu *gpu);

/* Its queues must be idle. It leaves its executor only once it has a place in another. */
kcache_error *move_elsewhere(struct call *call);

void hang_up_on_daemon(kcache_gpu *gpu);
