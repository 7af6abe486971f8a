/*
 * The context's streams. Creating a stream can wait for every running kernel, and the GPU runs only
 * so many side by side, so all are created at start-up. A queue borrows a stream while it is busy,
 * and only the borrowing thread uses that stream.
 *
 * Each stream has a CUDA graph: a chain of kernel nodes that is filled anew for each use. Setting a
 * node costs a third of a launch, so a long run of launches reaches the GPU faster as a graph.
 */
#pragma once

#include "daemon/executor/problem.h"
#include "util/list.h"

enum { GRAPH_LENGTH = 32 };

struct stream {
    struct list node;
    void *handle;
    void *graph; /* or NULL; not shared, because launches of one graph wait for each other */
    void *nodes[GRAPH_LENGTH];
    bool has_kernels; /* some nodes refer to clients' kernels */
};

/* A queue's claim on a stream. It starts zeroed. */
struct borrower {
    struct list node;
    _Atomic(struct stream *) stream; /* for a waiter, set by the thread that returns a stream */
    bool is_waiting;
};

bool streams_start(struct problem *problem);

/* False if all streams are taken. The borrower then waits its turn, and must call this again. */
bool stream_borrow(struct borrower *borrower);

/* Returns the borrower's stream, which must be idle, or cancels its wait. */
void stream_return(struct borrower *borrower);
bool streams_are_wanted(void);

/* Sets a node for later launches of the graph. False if there is no graph or the driver refuses. */
bool stream_set_node(struct stream *stream, size_t index, void *function,
                     const struct launch_command *launch);

/* Removes clients' kernels from all graphs, before a module is unloaded behind the closed gate. */
void streams_forget_kernels(void);
