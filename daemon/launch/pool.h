/*
 * The daemon's executors, and which client sits in which. The daemon brings the two together and
 * then stays out of their way.
 *
 * A seat stands for one client. It lasts while either its connection or an executor has it, so
 * memory that a client holds between two executors stays charged. A client that asks anew is placed
 * only when its last executor has let go of it, or has exited: by then no kernel of that executor
 * can still write to its buffers.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/launch/account.h"
#include "daemon/launch/child.h"
#include "daemon/launch/gpu.h"
#include "daemon/settings/settings.h"

enum executor_state { EXECUTOR_IS_STARTING, EXECUTOR_IS_READY, EXECUTOR_IS_ENDING };

struct executor {
    struct list node;
    struct pool *pool;
    struct account *account;
    struct child *child;
    enum executor_state state;
    uint64_t id;
    size_t gauge;
    bool is_exclusive;
    struct list seats; /* in it, or waiting for it to start */
    struct timer *idle_timer;
    uint64_t started_us;
};

struct pool {
    const struct settings *settings;
    const struct gpu *gpu;
    struct list accounts;
    struct list executors; /* the oldest first */
    struct list waiting;   /* seats for which an executor must end first */
    bool is_gauge_taken[LIMIT_EXECUTORS];
    uint64_t last_id;
    struct timer *warmer;
    bool is_stopped;
};

struct seat_request {
    struct attach_message wish;
    /* Once, perhaps from within seat_place. `socket` is borrowed; it is -1 if there is an error. */
    void (*answer)(struct seat_request *request, int socket, uint64_t executor,
                   const struct error_message *error);
};

struct seat {
    struct list node; /* in its executor's list, or the pool's */
    struct pool *pool;
    struct account *account;
    uint32_t index;
    struct executor *executor;
    bool is_known_to_executor;
    bool is_abandoned;
    struct seat_request *request; /* NULL unless it is waiting */
};

void pool_init(struct pool *pool, const struct settings *settings, const struct gpu *gpu);
/* Once the GPU is known. */
void pool_warm_up(struct pool *pool);
bool pool_has_clients(const struct pool *pool);
/* The loop runs on until every executor has exited. Abandon all seats first. */
void pool_stop(struct pool *pool);
void pool_free(struct pool *pool);

/* NULL, with a sentence, past a limit. */
struct seat *seat_new(struct pool *pool, uid_t user, struct buffer *problem);
/* The request must last until it is answered or withdrawn. */
void seat_place(struct seat *seat, struct seat_request *request);
/* When its connection has closed. Withdraws any request. NULL is fine. */
void seat_abandon(struct seat *seat);

/* Between pool.c and seat.c. */
struct executor *pool_choose(struct pool *pool, struct account *account,
                             const struct seat_request *request, struct error_message *error,
                             struct buffer *problem);
void executor_note_seats(struct executor *executor);
void seat_enter(struct seat *seat);
void seat_leave(struct seat *seat);
void seat_refuse(struct seat *seat, const struct error_message *error);

#define EXECUTOR_OF(item) CONTAINER_OF(item, struct executor, node)
#define SEAT_OF(item) CONTAINER_OF(item, struct seat, node)
