/* Gives a busy queue's checked commands to its stream. Only the queue's thread calls these. */
#pragma once

#include "daemon/executor/queue.h"

/* Adds the current command to the backlog. `kernel` is NULL unless the command is a launch. */
void issue_record(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms);

/* Launches the kernel, or adds it to the batch. A refusal by the driver goes to queue_refuse. */
void issue_launch(struct queue *queue, const struct launch_command *launch,
                  const struct kernel *kernel);

/* Launches the batch one by one. This must precede anything else that goes to the stream. */
void issue_batch(struct queue *queue);

/* Issues the batch and a marker (backlog.h), unless every command has a marker behind it. */
void issue_marker(struct queue *queue);
