/* One kcached-exec process, as the daemon sees it. */
#pragma once

#include <sys/types.h>

#include "proto/executor.h"

struct child;

enum child_end {
    CHILD_RETIRED,
    CHILD_FAULTED, /* for a kernel, or by a crash */
    CHILD_NEVER_STARTED,
};

struct child_events {
    void (*ready)(void *owner);
    void (*left)(void *owner, uint32_t seat);
    /* It takes no more clients. */
    void (*ending)(void *owner);
    /* The last event; the child frees itself. Its GPU work has stopped. */
    void (*ended)(void *owner, enum child_end how, const struct error_message *why);
};

/* NULL, with a sentence, if it cannot be run. */
struct child *child_start(const struct setup_message *setup, int ledger_fd,
                          const struct child_events *events, void *owner, struct buffer *problem);

pid_t child_pid(const struct child *child);

/* Gives it a client. Returns the client's end of their socket, or -1 with errno. */
int child_seat(struct child *child, uint32_t seat);

/* Has it finish what is running and leave; it is killed if it does not do so soon. */
void child_retire(struct child *child);
