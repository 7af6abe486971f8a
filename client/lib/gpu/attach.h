/* Gets an executor from the daemon, and gives it all that the gpu holds. */
#pragma once

#include "client/lib/gpu/gpu.h"

kcache_error *attach(struct call *call);

/* Leaves the executor, if there is one. Unfinished commands stay for the next. */
void detach(kcache_gpu *gpu);

/* Leaves the executor, and has the call's next attach choose another. */
void detach_and_avoid(struct call *call);

void hang_up_on_daemon(kcache_gpu *gpu);
