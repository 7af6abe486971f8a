/* The daemon's end of one kcached-compile process and of the workers that it forks. */
#pragma once

#include "daemon/base/endpoint.h"
#include "daemon/toolchain/discovery.h"
#include "proto/worker.h"

struct fork_server;
struct worker;

/* Called once, from the loop. `ready` is NULL if the server did not start, and `problem` says why.
 */
typedef void (*fork_server_started)(void *owner, const struct ready_message *ready,
                                    const char *problem);

/* NULL, with a sentence in `problem`, if the program cannot be run. */
struct fork_server *fork_server_start(const struct toolkit *toolkit, uint64_t memory_limit,
                                      fork_server_started started, void *owner,
                                      struct buffer *problem);

/* Free the workers first. Takes NULL. */
void fork_server_free(struct fork_server *server);
bool fork_server_is_alive(const struct fork_server *server);

enum { WORKER_LOST = -1 };

struct worker_events {
    void (*frame)(void *owner, const struct frame *frame);
    /* `wait_status` is WORKER_LOST if the server died, or the worker broke the protocol. */
    void (*exited)(void *owner, int wait_status);
};

/* A fresh worker, forked ahead of time if possible. NULL if none can be had. */
struct worker *worker_take(struct fork_server *server, const struct worker_events *events,
                           void *owner);
/* A worker that is yet to be started, by whoever gets `*socket`. Only they can kill it. */
struct worker *worker_await(const struct worker_events *events, void *owner, int *socket);
struct endpoint *worker_link(struct worker *worker);

/* Kills the process. No events follow. Takes NULL. */
void worker_free(struct worker *worker);
