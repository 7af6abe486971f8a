/*
 * The messages and memory that the daemon shares with kcached-exec. The two are installed together,
 * so unlike launch.h this may change between releases; EXECUTOR_SETUP carries the release.
 */
#pragma once

#include <stdatomic.h>

#include "proto/limits.h"
#include "proto/messages.h"

/* Two sockets, so that a thread can await a device while the main thread awaits orders. */
enum { EXECUTOR_ORDERS_FD = 3, EXECUTOR_REPORTS_FD = 4 };

enum executor_message_type {
    /* Orders, from the daemon. When their socket closes, the executor retires. */
    EXECUTOR_SETUP = 160, /* setup_message, with the ledger's descriptor */
    EXECUTOR_ADD_CLIENT, /* the id is the client's row in the ledger; carries the client's socket */

    /* Reports, from the executor. */
    EXECUTOR_READY, /* if start-up fails, the executor sends MESSAGE_ERROR instead and exits */
    EXECUTOR_CLIENT_LEFT, /* the id is the row of a client whose session has been freed */
    EXECUTOR_ENDING,      /* error_message, with no code if the executor retires */
    EXECUTOR_OPEN_DEVICE, /* device_message; the reply has this type, and a descriptor if allowed */
};

#define HALF_OF_THE_GPU UINT64_MAX

struct setup_message {
    struct span release;
    struct span gpu_uuid;
    uint64_t gpu_index;
    uint64_t gauge;     /* the index of this executor's gauge in the ledger */
    uint64_t gpu_limit; /* or HALF_OF_THE_GPU */
    uint64_t pinned_limit;
    uint64_t module_limit;
    uint64_t kernel_timeout_ms; /* 0: none */
};

struct device_message {
    struct span path;
};

enum charge { CHARGE_GPU, CHARGE_PINNED, CHARGES };

/* One executor's counters for `kcache status`. */
struct gauge {
    _Alignas(64) _Atomic uint64_t launches;
    _Atomic uint64_t modules;
    _Atomic uint64_t module_loads;
};

/*
 * The memory that one user's clients hold, shared by the daemon and all of that user's executors.
 * Each client has a row, which outlives an executor just as the client's memory does. The total is
 * not stored, because a crash between two updates could leave it wrong.
 */
struct ledger {
    _Atomic uint64_t charges[CHARGES][LIMIT_GPU_CLIENTS];
    struct gauge gauges[LIMIT_EXECUTORS];
};

static inline uint64_t ledger_total(const struct ledger *ledger, enum charge charge) {
    uint64_t total = 0;
    for (size_t client = 0; client < LIMIT_GPU_CLIENTS; client++)
        total += ledger->charges[charge][client];
    return total;
}

extern const struct schema setup_schema, device_schema;

/* True for the paths that the daemon opens for an executor: NVIDIA's devices, and WSL2's. */
bool is_gpu_device(struct span path);
