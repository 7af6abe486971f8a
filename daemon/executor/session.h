/*
 * One client of the executor, and all that it holds. A thread serves its socket (tenant.c and
 * tenant_requests.c), and one more runs each of its queues.
 */
#pragma once

#include "daemon/executor/instance.h"
#include "daemon/executor/pinned.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "util/ranges.h"

struct session {
    struct list node;
    uint32_t seat;
    struct channel channel;
    struct mailbox *mailbox;
    int mailbox_fd;                     /* until the client has it */
    uint64_t output_written;            /* output.c's */
    atomic_uint printing_queues;        /* with launches whose text may be unflushed */
    atomic_uint own_instances;          /* whose variables would be lost with the executor */
    atomic_bool has_heap;               /* as would what its kernels took with malloc */
    _Atomic uint64_t left_at_us;        /* when its socket closed, or 0 */
    struct queue *queues[LIMIT_QUEUES]; /* changed under the registry's lock */

    struct {
        uint64_t address, request_id;
    } latest_slab; /* for a client that gave up waiting for it */

    /* Its queues read these under `lock`. */
    pthread_mutex_t lock;
    struct ranges slabs;
    struct ranges variables; /* that it has looked up; each is owned by its instance */
    struct pinned *hosts[LIMIT_HOST_BUFFERS];
    struct instance *instances[LIMIT_LOADED_MODULES];
};

/* Owns `socket`. */
void session_start(uint32_t seat, int socket);

/* Every tenant, under a lock. */
struct list *registry_lock(void);
void registry_unlock(void);

#define SESSION_OF(item) CONTAINER_OF(item, struct session, node)

struct reply {
    struct resource_message message;
    int fd; /* closed once it is sent */
};

bool session_handle(struct session *session, const struct frame *frame, struct reply *reply,
                    struct problem *problem);

/* Waits for what its queues have begun, and gives up all that it holds. */
void session_release_all(struct session *session);
