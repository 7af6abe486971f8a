/*
 * A chain of kernel nodes that is filled anew for each use. To set a node costs a third of a
 * launch, so a run of launches goes to the GPU faster this way than one by one.
 */
#pragma once

#include "daemon/executor/driver.h"

enum { GRAPH_LENGTH = 32 };

struct graph {
    void *executable; /* NULL if the driver could not make it */
    void *nodes[GRAPH_LENGTH];
    bool has_kernels; /* of clients */
};

void graph_build(struct graph *graph, void *stream);

/* Affects only later launches of the graph. False if the driver will not have it. */
bool graph_set(struct graph *graph, size_t index, void *function,
               const struct launch_command *launch);
bool graph_launch(struct graph *graph, void *stream);

/* Leaves no node with a client's kernel. */
void graph_clear(struct graph *graph);
