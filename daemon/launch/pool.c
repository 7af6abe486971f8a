#include "daemon/launch/pool.h"

#include <assert.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/process.h"
#include "proto/ring.h"
#include "util/alloc.h"

/* Delays before a warm executor is replaced, so that one that keeps dying causes no tight loop. */
enum { REWARM_MS = 200, REWARM_AFTER_FAILURE_MS = 30 * 1000 };

/* Finds or adds the user's account. Returns NULL, with errno, if no ledger can be made. */
static struct account *account_of(struct pool *pool, uid_t user) {
    list_for_each (item, &pool->accounts) {
        struct account *account = CONTAINER_OF(item, struct account, node);
        if (account->user == user)
            return account;
    }
    CLEANUP(fd_close) int fd = shared_memory_create("kcache-ledger", sizeof(struct ledger));
    struct ledger *ledger = fd < 0 ? NULL : shared_memory_map(fd, sizeof *ledger, NULL, 0);
    if (!ledger)
        return NULL;
    struct account *account = must_alloc(sizeof *account);
    *account = (struct account){.user = user, .ledger = ledger, .ledger_fd = fd_take(&fd)};
    list_append(&pool->accounts, &account->node);
    return account;
}

/* Returns the account's oldest executor that can take another client and is not in `avoided`. */
static struct executor *find_shared(const struct pool *pool, const struct account *account,
                                    struct span avoided) {
    list_for_each (item, &pool->executors) {
        struct executor *executor = EXECUTOR_OF(item);
        bool is_avoided = false;
        for (size_t at = 0; at + sizeof executor->id <= avoided.size; at += sizeof executor->id)
            is_avoided |= memcmp(avoided.data + at, &executor->id, sizeof executor->id) == 0;
        if (executor->account == account && !executor->is_exclusive &&
            executor->state != EXECUTOR_IS_ENDING && !is_avoided)
            return executor;
    }
    return NULL;
}

/* True if the executor has no live client, and is not the one that keeps its user warm. */
static bool is_unneeded(const struct executor *executor) {
    const struct account *account = executor->account;
    list_for_each (item, &executor->clients) {
        if (!GPU_CLIENT_OF(item)->is_abandoned)
            return false;
    }
    return !(account->is_kept_warm &&
             find_shared(executor->pool, account, span_text("")) == executor);
}

static void on_idle(void *owner) {
    struct executor *executor = owner;
    if (is_unneeded(executor))
        child_retire(executor->child);
}

static void update_idle_timer(struct executor *executor) {
    uint64_t idle_ms = (uint64_t)executor->pool->settings->executor_idle_s * 1000;
    if (list_is_empty(&executor->clients))
        timer_start(executor->idle_timer, executor->is_exclusive ? 0 : idle_ms);
    else
        timer_stop(executor->idle_timer);
}

static void unlink_client(struct gpu_client *client) {
    struct executor *executor = client->executor;
    list_remove(&client->node);
    client->executor = NULL;
    client->has_session = false;
    if (executor)
        update_idle_timer(executor);
}

static void answer(struct gpu_client *client, int socket, const struct error_message *error) {
    struct gpu_client_request *request = client->request;
    assert(request);
    client->request = NULL;
    request->answer(request, socket, client->executor ? client->executor->id : 0, error);
}

static void refuse_client(struct gpu_client *client, const struct error_message *error) {
    unlink_client(client);
    answer(client, -1, error);
}

/* Connects the client to its executor, which must have finished starting. */
static void connect_client(struct gpu_client *client) {
    CLEANUP(fd_close) int socket = child_add_client(client->executor->child, client->row);
    client->has_session = socket >= 0;
    if (socket >= 0)
        answer(client, socket, NULL);
    else
        refuse_client(client, &(struct error_message){
                                  .code = FAILURE_LIMIT,
                                  .message = span_text("the daemon is out of file descriptors")});
}

/* Takes the client out of its executor or the waiting list, then places it anew or frees it. */
static void remove_client(struct gpu_client *client) {
    unlink_client(client);
    if (client->request) {
        gpu_client_place(client, client->request);
    } else if (client->is_abandoned) {
        for (size_t kind = 0; kind < CHARGES; kind++)
            client->account->ledger->charges[kind][client->row] = 0;
        client->account->is_row_taken[client->row] = false;
        client->account->client_count--;
        free(client);
    }
}

static void on_ready(void *owner) {
    struct executor *executor = owner;
    executor->state = EXECUTOR_IS_READY;
    for (struct list *item = executor->clients.next, *next; item != &executor->clients;
         item = next) {
        next = item->next;
        connect_client(GPU_CLIENT_OF(item));
    }
    update_idle_timer(executor);
}

static void on_left(void *owner, uint32_t row) {
    struct executor *executor = owner;
    list_for_each (item, &executor->clients) {
        if (GPU_CLIENT_OF(item)->row == row && GPU_CLIENT_OF(item)->has_session) {
            remove_client(GPU_CLIENT_OF(item));
            return;
        }
    }
}

static void on_ending(void *owner) {
    struct executor *executor = owner;
    executor->state = EXECUTOR_IS_ENDING;
}

static void on_ended(void *owner, enum child_end how, const struct error_message *why) {
    struct executor *executor = owner;
    struct pool *pool = executor->pool;
    struct account *account = executor->account;
    struct list waiting;
    if (how == CHILD_FAULTED) {
        account->faults++;
        free(account->last_fault);
        account->last_fault = must_copy(span_text(why->message.data));
    }
    if (how == CHILD_FAULTED || (how == CHILD_NEVER_STARTED && !pool->is_stopped))
        log_line(LOG_WARNING, "executor %d of user %u: %s", child_pid(executor->child),
                 account->user, why->message.data);
    account->past_launches += account->ledger->gauges[executor->gauge].launches;
    pool->is_gauge_taken[executor->gauge] = false;
    list_remove(&executor->node);
    for (struct list *item; (item = list_pop(&executor->clients));) {
        if (how == CHILD_NEVER_STARTED)
            refuse_client(GPU_CLIENT_OF(item), why);
        else
            remove_client(GPU_CLIENT_OF(item));
    }
    timer_free(executor->idle_timer);
    free(executor);
    list_move(&waiting, &pool->waiting);
    for (struct list *item; (item = list_pop(&waiting));)
        remove_client(GPU_CLIENT_OF(item));
    if (!pool->is_stopped)
        timer_start(pool->warmer, how == CHILD_NEVER_STARTED ? REWARM_AFTER_FAILURE_MS : REWARM_MS);
}

/* By default a privileged user may fill the GPU, and any other user may fill half of it. */
static struct setup_message setup_for(const struct pool *pool, uid_t user, size_t gauge) {
    const struct settings *settings = pool->settings;
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t usual_gpu = user_is_privileged(user) ? INT64_MAX : HALF_OF_THE_GPU;
    uint64_t usual_pinned = host_bytes / (user_is_privileged(user) ? 2 : 4);
    return (struct setup_message){
        .release = span_text(KCACHE_RELEASE),
        .gpu_uuid = span_text(pool->gpu->uuid),
        .gpu_index = pool->gpu->index,
        .gauge = gauge,
        .gpu_limit =
            settings->user_gpu_memory == SIZE_NOT_SET ? usual_gpu : settings->user_gpu_memory,
        .pinned_limit = settings->user_pinned_memory == SIZE_NOT_SET ? usual_pinned
                                                                     : settings->user_pinned_memory,
        .module_limit = settings->executor_modules,
        .kernel_timeout_ms = (uint64_t)settings->kernel_timeout_s * 1000};
}

static struct executor *executor_start(struct pool *pool, struct account *account,
                                       bool is_exclusive, struct buffer *problem) {
    static const struct child_events events = {on_ready, on_left, on_ending, on_ended};
    assert(list_count(&pool->executors) < LIMIT_EXECUTORS);
    size_t gauge = 0;
    while (pool->is_gauge_taken[gauge])
        gauge++;
    memset(&account->ledger->gauges[gauge], 0, sizeof(struct gauge));
    struct setup_message setup = setup_for(pool, account->user, gauge);
    struct executor *executor = must_alloc(sizeof *executor);
    struct child *child = child_start(&setup, account->ledger_fd, &events, executor, problem);
    if (!child) {
        free(executor);
        return NULL;
    }
    *executor = (struct executor){.pool = pool,
                                  .account = account,
                                  .child = child,
                                  .id = ++pool->last_id,
                                  .gauge = gauge,
                                  .is_exclusive = is_exclusive,
                                  .idle_timer = timer_new(on_idle, executor),
                                  .started_us = monotonic_us()};
    pool->is_gauge_taken[gauge] = true;
    list_init(&executor->clients);
    list_append(&pool->executors, &executor->node);
    return executor;
}

/* Retires an unneeded executor of `account`, or with NULL of anyone. True if one will end soon. */
static bool make_room(struct pool *pool, const struct account *account) {
    struct executor *unneeded = NULL;
    list_for_each (item, &pool->executors) {
        struct executor *executor = EXECUTOR_OF(item);
        if (account && executor->account != account)
            continue;
        if (executor->state == EXECUTOR_IS_ENDING)
            return true;
        if (!unneeded && is_unneeded(executor))
            unneeded = executor;
    }
    if (unneeded)
        child_retire(unneeded->child);
    return unneeded != NULL;
}

/* NULL without an error code means that the request must wait for an executor to end. */
static struct executor *choose_executor(struct pool *pool, struct account *account,
                                        const struct gpu_client_request *request,
                                        struct error_message *error, struct buffer *problem) {
    bool is_exclusive = request->message.is_exclusive != 0;
    struct executor *executor =
        is_exclusive ? NULL : find_shared(pool, account, request->message.avoided);
    if (executor)
        return executor;
    unsigned most = pool->settings->max_executors, most_for_one = (most + 1) / 2;
    size_t owned = 0;
    list_for_each (item, &pool->executors)
        owned += EXECUTOR_OF(item)->account == account;
    bool has_had_share = !user_is_privileged(account->user) && owned >= most_for_one;
    if (!has_had_share && list_count(&pool->executors) < most) {
        executor = executor_start(pool, account, is_exclusive, problem);
        error->code = executor ? FAILURE_NONE : FAILURE_DRIVER;
    } else if (!make_room(pool, has_had_share ? account : NULL)) {
        error->code = FAILURE_LIMIT;
        buffer_printf(problem,
                      "%s its limit of %u executors, and all are in use; wait for a client to "
                      "finish, or raise kcached's --max-executors",
                      has_had_share ? "this user has reached" : "the GPU has reached",
                      has_had_share ? most_for_one : most);
    }
    return executor;
}

struct gpu_client *gpu_client_new(struct pool *pool, uid_t user, struct buffer *problem) {
    struct account *account = account_of(pool, user);
    if (!account) {
        buffer_printf(problem, "the daemon has no room for another user: %s", strerror(errno));
        return NULL;
    }
    bool *vacant = memchr(account->is_row_taken, false, sizeof account->is_row_taken);
    if (!vacant) {
        buffer_printf(problem, "this user passes the limit of %d clients on the GPU; close some",
                      LIMIT_GPU_CLIENTS);
        return NULL;
    }
    *vacant = true;
    account->client_count++;
    uint32_t row = (uint32_t)(vacant - account->is_row_taken);
    struct gpu_client *client = must_alloc(sizeof *client);
    *client = (struct gpu_client){.pool = pool, .account = account, .row = row};
    list_init(&client->node);
    return client;
}

void gpu_client_place(struct gpu_client *client, struct gpu_client_request *request) {
    SCOPED_BUFFER(problem);
    struct error_message error = {0};
    client->request = request;
    if (client->executor) /* remove_client calls this again once the executor lets go */
        return;
    struct executor *executor =
        choose_executor(client->pool, client->account, request, &error, &problem);
    if (error.code != FAILURE_NONE) {
        error.message = buffer_span(&problem);
        refuse_client(client, &error);
        return;
    }
    client->executor = executor;
    list_append(executor ? &executor->clients : &client->pool->waiting, &client->node);
    if (executor)
        update_idle_timer(executor);
    if (executor && executor->state == EXECUTOR_IS_READY)
        connect_client(client);
}

void gpu_client_abandon(struct gpu_client *client) {
    if (!client)
        return;
    client->is_abandoned = true;
    client->request = NULL;
    if (!client->has_session)
        remove_client(client);
}

static void warm_up(void *owner) {
    struct pool *pool = owner;
    for (size_t i = 0; pool->gpu->arch != 0 && i < pool->settings->warm_users.count; i++) {
        SCOPED_BUFFER(problem);
        struct account *account = account_of(pool, pool->settings->warm_users.items[i]);
        if (!account)
            continue;
        account->is_kept_warm = true;
        if (!find_shared(pool, account, span_text("")) &&
            list_count(&pool->executors) < pool->settings->max_executors &&
            !executor_start(pool, account, false, &problem))
            log_line(LOG_ERR, "%s", buffer_text(&problem));
    }
}

void pool_init(struct pool *pool, const struct settings *settings, const struct gpu *gpu) {
    *pool = (struct pool){.settings = settings, .gpu = gpu, .warmer = timer_new(warm_up, pool)};
    list_init(&pool->accounts);
    list_init(&pool->executors);
    list_init(&pool->waiting);
}

void pool_warm_up(struct pool *pool) {
    warm_up(pool);
}

bool pool_has_clients(const struct pool *pool) {
    list_for_each (item, &pool->executors) {
        if (!list_is_empty(&EXECUTOR_OF(item)->clients))
            return true;
    }
    return false;
}

void pool_stop(struct pool *pool) {
    pool->is_stopped = true;
    timer_free(pool->warmer);
    list_for_each (item, &pool->executors)
        child_retire(EXECUTOR_OF(item)->child);
}

void pool_free(struct pool *pool) {
    for (struct list *item; (item = list_pop(&pool->accounts));) {
        struct account *account = CONTAINER_OF(item, struct account, node);
        munmap(account->ledger, sizeof *account->ledger);
        fd_close(&account->ledger_fd);
        free(account->last_fault);
        free(account);
    }
}
