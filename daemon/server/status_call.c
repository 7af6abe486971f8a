/* A STATUS request, answered with the daemon's state in JSON. docs/cli.md lists the fields. */
#include <unistd.h>

#include "daemon/server/call.h"
#include "util/io.h"

struct status_call {
    struct call call;
    char *toolkit_problem;
};

static void release(struct call *call) {
    free(CONTAINER_OF(call, struct status_call, call)->toolkit_problem);
}

static cJSON *describe_gpu(const struct gpu *gpu) {
    if (gpu->arch == 0)
        return cJSON_CreateNull();
    char arch[16];
    snprintf(arch, sizeof arch, "sm_%u", gpu->arch);
    cJSON *object = cJSON_CreateObject();
    add_count(object, "index", gpu->index);
    add_text(object, "name", gpu->name);
    add_text(object, "uuid", gpu->uuid);
    add_text(object, "arch", arch);
    return object;
}

static cJSON *describe_toolkit(const struct toolchain *toolchain) {
    if (!toolchain)
        return cJSON_CreateNull();
    cJSON *object = cJSON_CreateObject();
    add_text(object, "path", toolchain->toolkit.root);
    add_text(object, "nvrtc_version", toolchain->nvrtc_version);
    add_text(object, "passed_over", toolchain->toolkit.passed_over);
    add_text(object, "pch_problem", toolchain->pch_problem);
    add_text(object, "library", toolchain->toolkit.library);
    add_text(object, "build_id", toolchain->build_id);
    cJSON *directories = cJSON_AddArrayToObject(object, "include_dirs");
    wire_for_each (directory, buffer_span(&toolchain->toolkit.include_dirs))
        cJSON_AddItemToArray(directories, json_of_text(directory.data));
    return object;
}

static void add_store(cJSON *root, const struct server *server, const struct store_totals *totals) {
    SCOPED_BUFFER(warning);
    if (totals->network_file_system)
        buffer_printf(&warning, NETWORK_STORE_WARNING, totals->network_file_system);
    else if (store_refusal(server->store))
        buffer_append_text(&warning, store_refusal(server->store));
    else if (totals->disk_bytes > server->settings->max_size)
        buffer_append_text(&warning, "the store is larger than --max-size allows; prune or unpin "
                                     "entries, and give all of its daemons the same bound");
    else if (totals->is_open_to_others)
        buffer_append_text(&warning, OPEN_STORE_WARNING);
    else if (server->old_store_warning)
        buffer_append_text(&warning, server->old_store_warning);
    add_text(root, "cache_dir", server->settings->cache.path);
    add_text(root, "shared_cache_dir", server->settings->cache.shared_path);
    add_count(root, "entries", totals->all.entries);
    add_count(root, "bytes", totals->all.bytes);
    add_count(root, "pinned_entry_bytes", totals->all.pinned_bytes);
    add_count(root, "disk_bytes", totals->disk_bytes);
    add_count(root, "max_bytes", server->settings->max_size);
    add_count(root, "free_bytes", totals->free_bytes);
    add_count(root, "ruined_stores", totals->set_aside_count);
    add_count(root, "ruined_bytes", totals->set_aside_bytes);
    add_text(root, "store_problem", store_problem(server->store));
    add_text(root, "store_warning", warning.size > 0 ? buffer_text(&warning) : NULL);
    add_count(root, "memory_entries", server->memory.by_id.count);
    add_count(root, "memory_bytes", server->memory.bytes);
    add_count(root, "max_memory_bytes", server->memory.max_bytes);
}

static void add_pchs(cJSON *root, const struct pch_cache *pch_cache) {
    uint64_t bytes = 0;
    add_count(root, "pch_count", pch_cache_count(pch_cache, &bytes));
    add_count(root, "pch_bytes", bytes);
    add_count(root, "max_pch_bytes", pch_cache->settings.max_bytes);
    add_count(root, "pchs_being_made", pch_cache->being_made);
    add_count(root, "pchs_made", pch_cache->made);
    add_count(root, "pch_compiles", pch_cache->compiles);
}

static cJSON *describe_use(const struct connection *asker, struct share share) {
    const struct quota *quota = asker->quota;
    cJSON *object = cJSON_CreateObject();
    add_count(object, "user", quota->user);
    add_count(object, "connections", quota->connections.used);
    add_count(object, "max_connections", quota->connections.limit);
    add_count(object, "compiles", scheduler_started_by(&asker->server->scheduler, quota->user));
    add_count(object, "max_compiles", quota->most_compiles);
    add_count(object, "bytes_in_flight", quota->bytes.used);
    add_count(object, "max_bytes_in_flight", quota->bytes.limit);
    add_count(object, "unread_descriptors", quota->descriptors.used);
    add_count(object, "entries", share.entries);
    add_count(object, "bytes", share.bytes);
    add_count(object, "max_bytes", asker->server->settings->user_store);
    return object;
}

static void add_remote(cJSON *root, const struct remote *remote) {
    static const char *const states[] = {
        [REMOTE_CONNECTING] = "connecting", [REMOTE_UP] = "up", [REMOTE_DOWN] = "down"};
    add_text(root, "remote_problem",
             !remote           ? NULL
             : remote->problem ? remote->problem
                               : remote->write_problem);
    if (!remote) {
        cJSON_AddNullToObject(root, "remote");
        return;
    }
    const struct remote_counts *counts = &remote->counts;
    cJSON *object = cJSON_AddObjectToObject(root, "remote");
    add_text(object, "url", remote->config->url);
    add_text(object, "state", states[remote->state]);
    add_text(object, "prefix", remote->config->prefix);
    cJSON_AddBoolToObject(object, "read_only", remote->config->is_read_only);
    cJSON_AddBoolToObject(object, "has_key", remote->config->has_key);
    add_count(object, "hits", counts->hits);
    add_count(object, "misses", counts->misses);
    add_count(object, "rejected", counts->rejected);
    add_count(object, "waits", counts->waits);
    add_count(object, "errors", counts->errors);
    add_count(object, "timeouts", counts->timeouts);
    add_count(object, "uploads", counts->uploads);
    add_count(object, "failed_uploads", counts->failed_uploads);
    add_count(object, "pending_uploads", remote->uploads.count);
    add_count(object, "leases", list_count(&remote->fleet_locks));
    add_count(object, "fetched_bytes", counts->fetched_bytes + remote->downloads.fetched_bytes);
    add_count(object, "uploaded_bytes", counts->uploaded_bytes);
}

/* The report shows a flight's state as one of these five. */
enum shown_state { WAITING, QUEUED, COMPILING, STORING, AWAITING_MEMORY, SHOWN_STATES };
static const char *const shown_names[SHOWN_STATES] = {"waiting", "queued", "compiling", "storing",
                                                      "awaiting_memory"};
static const enum shown_state shown_states[] = {
    [FLIGHT_LOCKING] = WAITING,     [FLIGHT_RECHECKING] = QUEUED, [FLIGHT_ASKING_REMOTE] = WAITING,
    [FLIGHT_QUEUED] = QUEUED,       [FLIGHT_CLAIMING] = QUEUED,   [FLIGHT_CHOOSING] = COMPILING,
    [FLIGHT_COMPILING] = COMPILING, [FLIGHT_LEASED] = COMPILING,  [FLIGHT_COMMITTING] = STORING,
};

static enum shown_state shown_state_of(const struct flight *flight) {
    return flight->lease && lease_waits_for_memory(flight->lease) ? AWAITING_MEMORY
                                                                  : shown_states[flight->state];
}

static cJSON *describe_flight(const struct flight *flight, const struct connection *asker) {
    bool is_visible = connection_may_act_for(asker, flight->starter->user);
    cJSON *object = cJSON_CreateObject();
    add_text(object, "name", is_visible ? flight->request->label.name.data : NULL);
    /* The arch of a caller's job is any text that its user chose. */
    add_text(object, "arch",
             is_visible || !flight->request->kind->is_callers ? flight->request->label.arch.data
                                                              : NULL);
    add_text(object, "state", shown_names[shown_state_of(flight)]);
    add_seconds(object, "seconds", monotonic_us() - flight->state_since_us);
    add_count(object, "askers", list_count(&flight->waiters) + (flight->lease != NULL));
    return object;
}

/* The list is cut short, as one user's long queue would slow every status and so the loop. */
static void add_flights(cJSON *root, const struct connection *asker) {
    enum { MOST_LISTED = 100 };
    uint64_t counts[COUNT_OF(shown_names)] = {0}, listed = 0;
    cJSON *running = cJSON_AddArrayToObject(root, "running");
    list_for_each (item, &asker->server->scheduler.flights.in_order) {
        const struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        counts[shown_state_of(flight)]++;
        if (flight->state == FLIGHT_COMPILING || listed++ < MOST_LISTED)
            cJSON_AddItemToArray(running, describe_flight(flight, asker));
    }
    cJSON *by_state = cJSON_AddObjectToObject(root, "running_counts");
    for (size_t state = 0; state < COUNT_OF(counts); state++)
        add_count(by_state, shown_names[state], counts[state]);
}

static void add_program_runs(cJSON *root, const struct connection *asker) {
    const struct server *server = asker->server;
    cJSON_AddItemToObject(root, "not_cached",
                          not_cached_describe(&server->statistics.not_cached_reasons, asker->user,
                                              connection_is_privileged(asker)));
    add_count(root, "memory_stops", server->scheduler.flights.lease_services.admission.stops);
    add_count(root, "max_run_memory_bytes", server->settings->run_memory);
}

static const struct gauge *gauge_of(const struct executor *executor) {
    return &executor->account->ledger->gauges[executor->gauge];
}

static uint64_t charged_to_clients(const struct executor *executor, enum charge kind) {
    uint64_t bytes = 0;
    list_for_each (item, &executor->clients)
        bytes += executor->account->ledger->charges[kind][GPU_CLIENT_OF(item)->row];
    return bytes;
}

static cJSON *describe_executor(const struct executor *executor) {
    static const char *const state_names[] = {[EXECUTOR_IS_STARTING] = "starting",
                                              [EXECUTOR_IS_READY] = "ready",
                                              [EXECUTOR_IS_ENDING] = "ending"};
    cJSON *object = cJSON_CreateObject();
    add_count(object, "pid", (uint64_t)child_pid(executor->child));
    add_count(object, "user", executor->account->user);
    add_text(object, "state", state_names[executor->state]);
    cJSON_AddBoolToObject(object, "exclusive", executor->is_exclusive);
    add_seconds(object, "uptime_seconds", monotonic_us() - executor->started_us);
    add_count(object, "clients", list_count(&executor->clients));
    add_count(object, "gpu_bytes", charged_to_clients(executor, CHARGE_GPU));
    add_count(object, "pinned_bytes", charged_to_clients(executor, CHARGE_PINNED));
    add_count(object, "modules", gauge_of(executor)->modules);
    add_count(object, "module_loads", gauge_of(executor)->module_loads);
    add_count(object, "launches", gauge_of(executor)->launches);
    return object;
}

static uint64_t launches_of(const struct pool *pool, const struct account *account) {
    uint64_t launches = account->past_launches;
    list_for_each (item, &pool->executors) {
        if (EXECUTOR_OF(item)->account == account)
            launches += gauge_of(EXECUTOR_OF(item))->launches;
    }
    return launches;
}

static cJSON *describe_account(const struct pool *pool, const struct account *account) {
    cJSON *object = cJSON_CreateObject();
    add_count(object, "user", account->user);
    add_count(object, "clients", account->client_count);
    add_count(object, "gpu_bytes", ledger_total(account->ledger, CHARGE_GPU));
    add_count(object, "pinned_bytes", ledger_total(account->ledger, CHARGE_PINNED));
    add_count(object, "launches", launches_of(pool, account));
    add_count(object, "faults", account->faults);
    add_text(object, "last_fault", account->last_fault);
    return object;
}

/* Of other users, an unprivileged user sees only the totals. */
static void add_executors(cJSON *root, const struct connection *asker) {
    const struct pool *pool = &asker->server->pool;
    uint64_t launches = 0, faults = 0;
    cJSON *executors = cJSON_AddArrayToObject(root, "executors");
    cJSON *users = cJSON_AddArrayToObject(root, "gpu_users");
    list_for_each (item, &pool->executors) {
        if (connection_may_act_for(asker, EXECUTOR_OF(item)->account->user))
            cJSON_AddItemToArray(executors, describe_executor(EXECUTOR_OF(item)));
    }
    list_for_each (item, &pool->accounts) {
        const struct account *account = CONTAINER_OF(item, struct account, node);
        launches += launches_of(pool, account);
        faults += account->faults;
        if (connection_may_act_for(asker, account->user))
            cJSON_AddItemToArray(users, describe_account(pool, account));
    }
    add_count(root, "executor_count", list_count(&pool->executors));
    add_count(root, "max_executors", pool->settings->max_executors);
    add_count(root, "launches", launches);
    add_count(root, "faults", faults);
}

static cJSON *describe(const struct status_call *status, const struct store_totals *totals) {
    const struct server *server = status->call.server;
    cJSON *root = cJSON_CreateObject();
    add_text(root, "version", KCACHE_RELEASE);
    add_count(root, "pid", (uint64_t)getpid());
    add_text(root, "socket", server->listener->path);
    add_seconds(root, "uptime_seconds", monotonic_us() - server->started_us);
    add_count(root, "clients", list_count(&server->connections));
    cJSON_AddItemToObject(root, "gpu", describe_gpu(&server->gpu));
    cJSON_AddItemToObject(root, "toolkit", describe_toolkit(server->toolchains.current));
    add_text(root, "toolkit_problem", status->toolkit_problem);
    statistics_describe(&server->statistics, server->scheduler.flights.compiles, root);
    add_program_runs(root, status->call.connection);
    add_store(root, server, totals);
    add_remote(root, server->remote);
    add_count(root, "received_header_bytes", server->view_services.received_bytes);
    add_pchs(root, &server->scheduler.flights.pch_cache);
    cJSON_AddItemToObject(root, "own_use", describe_use(status->call.connection, totals->own));
    add_count(root, "jobs", server->settings->jobs);
    add_flights(root, status->call.connection);
    add_executors(root, status->call.connection);
    return root;
}

static void on_counted(void *owner, struct store_result *result) {
    struct status_call *status = owner;
    status->call.store_call = NULL;
    store_sync_memory(status->call.server->store);
    call_reply_json(&status->call, describe(status, &result->totals));
}

static void on_toolchain_known(struct toolchain_waiter *waiter, const char *problem) {
    struct status_call *status = CONTAINER_OF(waiter, struct status_call, call.toolchain_waiter);
    status->toolkit_problem = problem ? must_copy(span_text(problem)) : NULL;
    status->call.store_call =
        store_count(status->call.server->store, status->call.connection->user, on_counted, status);
}

void status_call_start(struct connection *connection, const struct frame *frame) {
    struct call *call = call_new(sizeof(struct status_call), connection, frame->id, release);
    call->toolchain_waiter.loaded = on_toolchain_known;
    toolchain_manager_await(&connection->server->toolchains, &call->toolchain_waiter);
}
