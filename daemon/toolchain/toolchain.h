/*
 * A toolkit is a CUDA installation on disk (discovery.h). A toolchain is a toolkit as it was at one
 * moment: the list of its headers, and a fork server that has loaded its NVRTC. The manager holds
 * the current toolchain. That becomes outdated when the toolkit changes or the fork server dies,
 * and the next request loads another. A running compile keeps the toolchain that it started with.
 */
#pragma once

#include "daemon/base/work_queue.h"
#include "daemon/request/request.h"
#include "daemon/toolchain/fork_server.h"
#include "daemon/toolchain/toolkit_headers.h"

struct toolchain {
    unsigned references;
    struct toolkit toolkit;
    struct watch watch;
    struct toolkit_headers headers;
    struct fork_server *server;
    char *nvrtc_version, *build_id;
    struct buffer archs;
    struct key identity[2]; /* of the contents, and of the headers' mtimes */
    char *pch_problem;      /* why it cannot make precompiled headers; or NULL */
    bool is_outdated;
    uint64_t read_mark; /* for endpoints_were_read_since */
};

/* Both take NULL. */
struct toolchain *toolchain_ref(struct toolchain *toolchain);
void toolchain_unref(struct toolchain *toolchain);
/* The context points into the toolchain. */
struct request_context toolchain_context(const struct toolchain *toolchain, unsigned gpu_arch);

struct toolchain_waiter {
    struct list node; /* remove it from its list to stop waiting */
    /* `problem` is NULL if the load worked. */
    void (*loaded)(struct toolchain_waiter *waiter, const char *problem);
};

struct toolchain_manager {
    const char *chosen_toolkit;
    uint64_t compile_memory;
    void (*on_outdated)(void *owner); /* comes while that toolchain is current and still watched */
    void *owner;
    struct toolchain *current;
    struct toolchain_load *load; /* under way, or NULL */
    struct list waiters;
    char *last_problem;           /* logged once, however many requests meet it */
    struct work_queue work_queue; /* for reading the toolkit's files */
    int mounts;
    uv_poll_t mounts_poll;
};

void toolchain_manager_init(struct toolchain_manager *manager, const char *chosen_toolkit,
                            uint64_t compile_memory, void (*on_outdated)(void *), void *owner);
/* There must be no waiters left. */
void toolchain_manager_stop(struct toolchain_manager *manager);

/* Returns the toolchain, borrowed, or NULL if none is up to date for the requests read so far. It
 * looks for changes only once for all the requests that arrived together. */
struct toolchain *toolchain_manager_current_for_requests(struct toolchain_manager *manager);

/* Starts a load unless one is under way. `waiter`, if any, is called from the loop afterwards. */
void toolchain_manager_load(struct toolchain_manager *manager, struct toolchain_waiter *waiter);

/* Calls `waiter` at once if the current toolchain is up to date, and otherwise after a load. */
void toolchain_manager_await(struct toolchain_manager *manager, struct toolchain_waiter *waiter);
