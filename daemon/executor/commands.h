/* Checks a command from a ring against what its client holds, and gives it to the stream. */
#pragma once

#include "daemon/executor/queue.h"

/* The bound on every kernel's time; 0 for none. */
void commands_limit_kernels(uint64_t milliseconds);

/*
 * Copies the first command of the ring's `waiting` bytes to `queue->command`. False if they do not
 * hold a whole one, so that the next cannot be found either.
 */
bool command_take(struct queue *queue, uint64_t waiting);

/* The one that was taken. The queue must be at work. */
bool command_perform(struct queue *queue, struct problem *problem);
