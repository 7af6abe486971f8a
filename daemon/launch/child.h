/*
 * One kcached-exec process, as the daemon sees it.
 *
 * The daemon sends it orders, such as to take a client or to retire, and it sends back reports
 * (proto/executor.h). It has ended only when the process has exited and its last report has been
 * read, which happen in either order. Only then is its GPU work known to have stopped.
 */
#pragma once

#include <sys/types.h>

#include "proto/executor.h"

struct child;

enum child_end {
    CHILD_RETIRED,
    CHILD_FAULTED, /* a kernel faulted or passed its deadline, or the process crashed */
    CHILD_NEVER_STARTED,
};

struct child_events {
    void (*ready)(void *owner);
    void (*left)(void *owner, uint32_t row);
    /* The process takes no more clients. */
    void (*ending)(void *owner);
    /* The process has exited, so its GPU work has stopped. The child frees itself afterwards. */
    void (*ended)(void *owner, enum child_end how, const struct error_message *why);
};

/* Returns NULL, with a message in `problem`, if the program cannot be run. */
struct child *child_start(const struct setup_message *setup, int ledger_fd,
                          const struct child_events *events, void *owner, struct buffer *problem);

pid_t child_pid(const struct child *child);

/* Hands a client to the executor. Returns the client's end of their socket, or -1 with errno. */
int child_add_client(struct child *child, uint32_t row);

/* Tells the executor to finish its running work and exit, and kills it if that takes too long. */
void child_retire(struct child *child);
