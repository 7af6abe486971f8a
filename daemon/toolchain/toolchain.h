/*
 * A toolchain is a toolkit as it was at one moment: its headers, and a fork server with its NVRTC.
 * The keeper holds the current one, and loads another when that has changed on disk or has died.
 * Compiles under way keep the one they started with.
 */
#pragma once

#include <uv.h>

#include "daemon/base/work_queue.h"
#include "daemon/request/request.h"
#include "daemon/toolchain/discovery.h"
#include "daemon/toolchain/fork_server.h"
#include "daemon/toolchain/toolkit_headers.h"

struct toolchain {
    unsigned references;
    struct toolkit toolkit;
    struct watch watch;
    struct toolkit_headers headers;
    struct fork_server *server;
    char *nvrtc_version;
    char *build_id;
    struct buffer archs;
    struct key identity[2]; /* of contents, and of the headers' mtimes */
    char *pch_problem;      /* why it has no precompiled headers; or NULL */
    bool is_outdated;
    uint64_t look_mark; /* for endpoints_were_read_since */
};

struct toolchain *toolchain_ref(struct toolchain *toolchain);
void toolchain_unref(struct toolchain *toolchain);
struct request_context toolchain_context(const struct toolchain *toolchain, unsigned gpu_arch);

struct toolchain_waiter {
    struct list node; /* remove it from its list to stop waiting */
    /* `problem` is NULL if the load worked. */
    void (*loaded)(struct toolchain_waiter *waiter, const char *problem);
};

struct toolchain_manager {
    const char *chosen_toolkit;
    uint64_t compile_memory;
    void (*outdated)(void *owner); /* while the toolchain that was current still has its watch */
    void *owner;
    struct toolchain *current;
    struct toolchain_load *load;
    struct list waiters;
    char *last_problem;           /* logged once, however many requests meet it */
    struct work_queue work_queue; /* for reading the toolkit's files */
    /* Clients that repeat a module by themselves hear of a mount only from the daemon. */
    int mounts;
    uv_poll_t mounts_poll;
};

void toolchain_manager_init(struct toolchain_manager *toolchains, const char *chosen_toolkit,
                            uint64_t compile_memory, void (*outdated)(void *), void *owner);
/* There must be no waiters left. */
void toolchain_manager_stop(struct toolchain_manager *toolchains);

/* The toolchain, borrowed, if it is up to date. */
struct toolchain *toolchain_manager_current(struct toolchain_manager *toolchains);

/* The same, for requests that have been read: it looks once for all that came together. */
struct toolchain *toolchain_manager_current_for_requests(struct toolchain_manager *toolchains);

/* Calls `waiter` at once if there is a current toolchain, and otherwise after a load. */
void toolchain_manager_await(struct toolchain_manager *toolchains, struct toolchain_waiter *waiter);

/* Starts a load unless one is under way. `waiter`, if not NULL, is called from the loop after it.
 */
void toolchain_manager_load(struct toolchain_manager *toolchains, struct toolchain_waiter *waiter);
