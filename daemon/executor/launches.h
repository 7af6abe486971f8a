/* Gives checked launches to a queue's stream: a long run as a graph, and the rest one by one. */
#pragma once

#include "daemon/executor/graph.h"
#include "daemon/executor/instance.h"

struct queue;

enum { MOST_BATCHED_ARGUMENT_BYTES = 256 };

/* Launches that are in the backlog, and wait to see whether they will fill a graph. */
struct batch {
    size_t count;
    struct {
        const struct kernel *kernel;
        struct launch_command launch;
        char args[MOST_BATCHED_ARGUMENT_BYTES];
    } members[GRAPH_LENGTH];
};

/* A launch that the driver refuses is reported on the queue. */
void launches_add(struct queue *queue, const struct launch_command *launch,
                  const struct kernel *kernel);

/* Before anything else goes to the stream. */
void launches_flush(struct queue *queue);
