#include "daemon/server/status_executors.h"

#include "util/io.h"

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

static bool may_see(const struct connection *asker, const struct account *account) {
    return account->user == asker->user || connection_is_privileged(asker);
}

void status_add_executors(cJSON *root, const struct connection *asker) {
    const struct pool *pool = &asker->server->pool;
    uint64_t launches = 0, faults = 0;
    cJSON *executors = cJSON_AddArrayToObject(root, "executors");
    cJSON *users = cJSON_AddArrayToObject(root, "gpu_users");
    list_for_each (item, &pool->executors) {
        if (may_see(asker, EXECUTOR_OF(item)->account))
            cJSON_AddItemToArray(executors, describe_executor(EXECUTOR_OF(item)));
    }
    list_for_each (item, &pool->accounts) {
        const struct account *account = CONTAINER_OF(item, struct account, node);
        launches += launches_of(pool, account);
        faults += account->faults;
        if (may_see(asker, account))
            cJSON_AddItemToArray(users, describe_account(pool, account));
    }
    add_count(root, "executor_count", list_count(&pool->executors));
    add_count(root, "max_executors", pool->settings->max_executors);
    add_count(root, "launches", launches);
    add_count(root, "faults", faults);
}
