/* The state of the running daemon, which every call can reach. Only the loop touches it. */
#pragma once

#include "daemon/launch/pool.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/server/listener.h"
#include "daemon/server/repeats.h"
#include "daemon/server/sd_notify.h"
#include "daemon/server/statistics.h"
#include "daemon/server/unread_fds.h"
#include "daemon/verify/verified_manifests.h"

enum server_state { SERVER_SERVING, SERVER_DRAINING };

struct server {
    enum server_state state;
    const struct settings *settings;
    struct listener *listener;
    struct gpu gpu;
    struct toolchain_manager toolchains;
    struct memory_cache memory;
    struct store *store;
    struct remote *remote; /* or NULL */
    struct file_view_services views;
    struct verified_manifests verified_manifests;
    struct repeats repeats;
    struct work_queue preparing;
    struct scheduler scheduler;
    struct pool pool;

    struct list connections;
    struct list quotas;
    struct fd_tracker unread_fds;
    size_t open_calls;
    size_t awaited_calls; /* those that began before the daemon was told to stop */
    uint64_t drain_ends_us;
    struct statistics statistics;
    uint64_t started_us;
    uint64_t last_call_ms; /* by the loop's clock */

    struct service service;
    uv_poll_t acceptor;
    uv_signal_t stop_signals[3];
    struct timer *accept_timer, *idle_timer, *drain_timer;
};
