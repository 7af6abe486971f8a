/*
 * A session is one client of this executor, with all that the client holds here. The session's
 * thread (session_requests.c) serves the client's socket, and alone adds and removes resources. The
 * thread of each of its queues (queue_thread.c) looks resources up under the session's `lock`.
 *
 * The sessions' lock covers the list of all sessions, their `queues` and the text in their
 * mailboxes. A thread may take a backlog's lock while it holds the sessions' lock.
 */
#pragma once

#include "daemon/executor/backlog.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "util/list.h"
#include "util/ranges.h"

/* The part of a queue (queue.h) that other threads read, for the watchdog and at shutdown. */
struct queue_state {
    struct queue_memory *memory;
    atomic_bool is_busy;   /* between gate_begin_work and gate_end_work */
    atomic_bool is_timing; /* the client has started the queue's timer */
    struct backlog backlog;
};

struct session {
    struct list node;
    uint32_t client; /* the client's row in the ledger */
    struct channel channel;
    struct mailbox *mailbox;
    int mailbox_fd;          /* -1 once it has been sent to the client */
    uint64_t output_written; /* our copy of the mailbox's position, which the client can alter */
    atomic_uint printing_queues; /* queues whose kernels may have printed undelivered text */
    atomic_uint own_instances;   /* unshared modules, whose variables would die with the executor */
    atomic_bool has_heap;        /* the client's kernels may hold memory from device malloc */
    _Atomic uint64_t left_at_us; /* when the socket closed, or 0 */
    struct queue_state *queues[LIMIT_QUEUES];

    /* Lets a client whose request for a slab timed out free the slab by that request's id. */
    uint64_t latest_slab_address, latest_slab_request;

    pthread_mutex_t lock; /* covers the members below */
    struct ranges slabs;
    struct ranges variables; /* those that the client has looked up; `owner` is the instance */
    struct pinned *hosts[LIMIT_HOST_BUFFERS];
    struct instance *instances[LIMIT_LOADED_MODULES];
};

#define SESSION_OF(item) CONTAINER_OF(item, struct session, node)

/* Takes the sessions' lock, and returns the list of all sessions. */
struct list *sessions_lock(void);
void sessions_unlock(void);

/* Tells a client why its session has ended. Only the first call for a mailbox has any effect. */
void mailbox_close(struct mailbox *mailbox, enum mailbox_state state, const char *reason);
