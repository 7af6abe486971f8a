/*
 * The context's streams. Making one can wait for every running kernel, and the GPU runs only so
 * many side by side. So all are made at the start, and a queue borrows one while it is at work.
 */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/executor/graph.h"
#include "util/list.h"

struct stream {
    struct list node;
    void *handle;
    struct graph graph; /* its own, as launches of one graph wait for each other */
};

/* A place in the line for a stream. A zeroed one is ready. */
struct borrower {
    struct list node;
    _Atomic(struct stream *) stream;
    bool is_in_line;
};

bool streams_start(struct problem *problem);

/* False if all are taken. It is then in line, and a later call will find that it has one. */
bool stream_borrow(struct borrower *borrower);

/* Gives back its stream, which must be idle, or leaves the line. */
void stream_return(struct borrower *borrower);

bool streams_are_wanted(void);

/* Behind a closed gate, before a module is unloaded. */
void streams_forget_kernels(void);
