/* The thread of a queue. The session's thread starts, stops and joins it. */
#pragma once

#include "daemon/executor/queue.h"

/* `position` is where in the ring the client's first command will be. */
bool queue_thread_start(struct queue *queue, struct session *session, uint64_t position,
                        struct problem *problem);

/* Tells the thread to take no more commands. */
void queue_thread_stop(struct queue *queue);

/* Stops the thread, and waits until the commands that it has taken are finished. */
void queue_thread_join(struct queue *queue);
