/* Checks a command from a ring against what its client holds, and issues it to the stream. */
#pragma once

#include "daemon/executor/queue.h"

/* Copies the first command in the ring's `waiting` bytes to `queue->command`. False if those bytes
 * do not start with a whole command, in which case no later command can be found either. */
bool command_take(struct queue *queue, uint64_t waiting);

/* Checks and issues the command that was taken. The queue must be busy. */
bool command_perform(struct queue *queue, struct problem *problem);
