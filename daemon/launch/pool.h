/*
 * The daemon's side of launching. An executor is a kcached-exec process, which runs GPU work for
 * one user. The pool starts and retires executors, and places each client in one by giving both a
 * socket; no launch passes through the daemon. All of this runs on the daemon's event loop.
 *
 * A gpu_client stands for one kcache_gpu in a client process. It lasts as long as either its
 * connection or an executor has it, so the memory that a client holds between two executors stays
 * charged. A client that asks again is placed only once its last executor has released it or has
 * exited, because until then that executor's kernels can write to the client's buffers.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/launch/child.h"
#include "daemon/launch/gpu.h"
#include "daemon/settings/settings.h"
#include "util/list.h"

/* One user's use of the GPU. An account lasts as long as the daemon. */
struct account {
    struct list node;
    uid_t user;
    struct ledger *ledger;
    int ledger_fd;
    bool is_row_taken[LIMIT_GPU_CLIENTS]; /* rows of the ledger */
    size_t client_count;
    bool is_kept_warm;      /* the user has an executor even while there are no clients */
    uint64_t past_launches; /* by executors that have ended */
    uint64_t faults;
    char *last_fault;
};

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
    struct list clients; /* placed here, even if the executor is still starting */
    struct timer *idle_timer;
    uint64_t started_us;
};

struct pool {
    const struct settings *settings;
    const struct gpu *gpu;
    struct list accounts;
    struct list executors; /* the oldest first */
    struct list waiting;   /* clients that cannot be placed until an executor ends */
    bool is_gauge_taken[LIMIT_EXECUTORS];
    uint64_t last_id;
    struct timer *warmer;
    bool is_stopped;
};

struct gpu_client_request {
    struct attach_message message;
    /* Called once, perhaps within gpu_client_place. `socket` is borrowed, or -1 with an error. */
    void (*answer)(struct gpu_client_request *request, int socket, uint64_t executor,
                   const struct error_message *error);
};

struct gpu_client {
    struct list node; /* in the executor's `clients` or the pool's `waiting` */
    struct pool *pool;
    struct account *account;
    uint32_t row; /* in the ledger */
    struct executor *executor;
    bool has_session;                   /* the executor has been given the client's socket */
    bool is_abandoned;                  /* the connection has closed */
    struct gpu_client_request *request; /* NULL unless the client awaits an answer */
};

#define EXECUTOR_OF(item) CONTAINER_OF(item, struct executor, node)
#define GPU_CLIENT_OF(item) CONTAINER_OF(item, struct gpu_client, node)

void pool_init(struct pool *pool, const struct settings *settings, const struct gpu *gpu);
/* Starts an executor for each user that the settings keep warm. The GPU must be known by now. */
void pool_warm_up(struct pool *pool);
bool pool_has_clients(const struct pool *pool);
/* Retires all executors; the loop runs until they have exited. Abandon every client first. */
void pool_stop(struct pool *pool);
void pool_free(struct pool *pool);

/* Returns NULL, with a message in `problem`, if a limit has been reached. */
struct gpu_client *gpu_client_new(struct pool *pool, uid_t user, struct buffer *problem);
/* Asks for an executor. `request` must last until it is answered or the client is abandoned. */
void gpu_client_place(struct gpu_client *client, struct gpu_client_request *request);
/* Call this when the connection closes. It cancels any request, and the pool frees the client. */
void gpu_client_abandon(struct gpu_client *client);
