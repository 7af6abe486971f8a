/*
 * The daemon's end of a fork server: a kcached-compile process that has loaded NVRTC, and forks a
 * worker for each job. A worker is a sandboxed process that runs one job and exits. One spare is
 * forked ahead of time. A lent worker has no fork server here, as a client starts it.
 */
#pragma once

#include "daemon/base/endpoint.h"
#include "daemon/toolchain/discovery.h"
#include "proto/worker.h"
#include "util/list.h"

/* Comes once, from the loop. If the server did not start, `ready` is NULL and `problem` is set. */
typedef void (*fork_server_started)(void *owner, const struct ready_message *ready,
                                    const char *problem);

/* NULL, with a sentence in `problem`, if the program cannot be run. */
struct fork_server *fork_server_start(const struct toolkit *toolkit, uint64_t memory_limit,
                                      fork_server_started on_started, void *owner,
                                      struct buffer *problem);
/* Free the workers first. Takes NULL. */
void fork_server_free(struct fork_server *server);
bool fork_server_is_alive(const struct fork_server *server);

enum { WORKER_LOST = -1 };

struct worker_events {
    void (*on_frame)(void *owner, const struct frame *frame);
    /* `wait_status` is WORKER_LOST if the worker is lent, broke the protocol or lost its server. */
    void (*on_exited)(void *owner, int wait_status);
};

struct worker {
    struct list node;
    struct fork_server *server; /* NULL if a client lends the worker */
    uint32_t id;
    struct endpoint *endpoint;          /* on which the owner sends to the worker */
    const struct worker_events *events; /* NULL for the spare */
    void *owner;
};

/* Returns a fresh worker, or NULL if the server is dead or there are no descriptors left. */
struct worker *worker_take(struct fork_server *server, const struct worker_events *events,
                           void *owner);
/* Returns a worker that whoever gets `*socket` is yet to start, and alone can kill; or NULL. */
struct worker *worker_await(const struct worker_events *events, void *owner, int *socket);
/* Closes the socket, and has the fork server kill the process. No event follows. Takes NULL. */
void worker_free(struct worker *worker);
