/* Getting an executor from the daemon, and restoring there all that a kcache_gpu holds. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* The gpu must have no executor, though it may have the socket of one from gpu_request_executor. */
kcache_error *gpu_attach(struct gpu_call *call);

/* Leaves the executor, if there is one. Unfinished commands stay in the rings for the next. */
void gpu_detach(kcache_gpu *gpu);

/* Asks the daemon on `*daemon`, which is connected first if NULL, for the socket and id of an
 * executor. */
kcache_error *gpu_request_executor(struct gpu_call *call, struct daemon_connection **daemon,
                                   int *socket, uint64_t *id);

/* Closes a connection to the daemon, if there is one, and sets the pointer to NULL. */
void gpu_hang_up(struct daemon_connection **daemon);
