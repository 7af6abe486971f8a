/* Checks a command from a ring against what its client holds, and gives it to the stream. */
#pragma once

#include "daemon/executor/queue.h"

/* The bound on every kernel's time; 0 for none. */
void commands_limit_kernels(uint64_t milliseconds);

/* The one in `queue->command`, whose header has a size that fits. The queue must be at work. */
bool command_perform(struct queue *queue, struct problem *problem);
