/*
 * What the daemon and kcached-exec say to each other and share. The two are installed together, so
 * unlike launch.h this may change between releases; EXECUTOR_SETUP carries the release.
 */
#pragma once

#include <stdatomic.h>

#include "proto/limits.h"
#include "proto/messages.h"

/* One socket each way, so that a thread can wait for an answer while another waits for clients. */
enum { EXECUTOR_ORDERS_FD = 3, EXECUTOR_REPORTS_FD = 4 };

enum executor_message_type {
    /* Orders. When their socket ends, the executor retires. */
    EXECUTOR_SETUP = 160, /* setup_message, with the ledger's descriptor */
    EXECUTOR_SEAT,        /* no fields; the id is a seat, and the descriptor its client's socket */

    /* Reports. */
    EXECUTOR_READY,       /* no fields; or MESSAGE_ERROR, and the executor leaves */
    EXECUTOR_LEFT,        /* no fields; the id is a seat whose client is gone, with all it held */
    EXECUTOR_ENDING,      /* error_message, with no code if the executor retires */
    EXECUTOR_OPEN_DEVICE, /* device_message; answered in kind, with a descriptor if it is allowed */
};

#define HALF_OF_THE_GPU UINT64_MAX

struct setup_message {
    struct span release;
    struct span gpu_uuid;
    uint64_t gpu_index;
    uint64_t gauge;     /* this executor's, in the ledger */
    uint64_t gpu_limit; /* or HALF_OF_THE_GPU */
    uint64_t pinned_limit;
    uint64_t module_limit;
    uint64_t kernel_timeout_ms; /* 0: none */
};

struct device_message {
    struct span path;
};

enum charge { CHARGE_GPU, CHARGE_PINNED, CHARGES };

struct gauge {
    _Alignas(64) _Atomic uint64_t launches;
    _Atomic uint64_t modules;
    _Atomic uint64_t module_loads;
};

/*
 * What one user holds, shared by the daemon and all that user's executors. A seat outlives an
 * executor, as its client's memory does. There is no total, which a crash could leave wrong.
 */
struct ledger {
    _Atomic uint64_t seats[CHARGES][LIMIT_GPU_CLIENTS];
    struct gauge gauges[LIMIT_EXECUTORS];
};

static inline uint64_t ledger_total(const struct ledger *ledger, enum charge charge) {
    uint64_t total = 0;
    for (size_t seat = 0; seat < LIMIT_GPU_CLIENTS; seat++)
        total += ledger->seats[charge][seat];
    return total;
}

extern const struct schema setup_schema, device_schema;

/* Whether the daemon opens this path for an executor: NVIDIA's devices, or WSL2's one. */
bool is_gpu_device(struct span path);
