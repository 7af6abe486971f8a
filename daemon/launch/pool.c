#include "daemon/launch/pool.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/process.h"
#include "util/io.h"

/* So that an executor which keeps dying is not started in a tight loop. */
enum { REWARM_MS = 200, REWARM_AFTER_FAILURE_MS = 30 * 1000 };

static bool is_open_to_share(const struct executor *executor, const struct account *account) {
    return executor->account == account && !executor->is_exclusive &&
           executor->state != EXECUTOR_IS_ENDING;
}

static struct executor *find_shared(const struct pool *pool, const struct account *account,
                                    struct span avoided) {
    list_for_each (item, &pool->executors) {
        struct executor *executor = EXECUTOR_OF(item);
        bool is_avoided = false;
        for (size_t at = 0; at + sizeof executor->id <= avoided.size; at += sizeof executor->id)
            is_avoided |= memcmp(avoided.data + at, &executor->id, sizeof executor->id) == 0;
        if (is_open_to_share(executor, account) && !is_avoided)
            return executor;
    }
    return NULL;
}

static bool is_spare(const struct executor *executor) {
    const struct account *account = executor->account;
    list_for_each (item, &executor->seats) {
        if (!SEAT_OF(item)->is_abandoned)
            return false;
    }
    return !(account->is_kept_warm &&
             find_shared(executor->pool, account, span_text("")) == executor);
}

static void on_idle(void *owner) {
    struct executor *executor = owner;
    if (is_spare(executor))
        child_retire(executor->child);
}

void executor_note_seats(struct executor *executor) {
    uint64_t idle_ms = (uint64_t)executor->pool->settings->executor_idle_s * 1000;
    if (list_is_empty(&executor->seats))
        timer_start(executor->idle_timer, executor->is_exclusive ? 0 : idle_ms);
    else
        timer_stop(executor->idle_timer);
}

static void on_ready(void *owner) {
    struct executor *executor = owner;
    executor->state = EXECUTOR_IS_READY;
    for (struct list *item = executor->seats.next, *next; item != &executor->seats; item = next) {
        next = item->next;
        seat_enter(SEAT_OF(item));
    }
    executor_note_seats(executor);
}

static void on_left(void *owner, uint32_t index) {
    struct executor *executor = owner;
    list_for_each (item, &executor->seats) {
        if (SEAT_OF(item)->index == index && SEAT_OF(item)->is_known_to_executor) {
            seat_leave(SEAT_OF(item));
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
    if (how == CHILD_FAULTED)
        account_note_fault(account, why->message.data);
    if (how == CHILD_FAULTED || (how == CHILD_NEVER_STARTED && !pool->is_stopped))
        log_line(LOG_WARNING, "executor %d of user %u: %s", child_pid(executor->child),
                 account->user, why->message.data);
    account->past_launches += account->ledger->gauges[executor->gauge].launches;
    pool->is_gauge_taken[executor->gauge] = false;
    list_remove(&executor->node);
    for (struct list *item; (item = list_pop(&executor->seats));) {
        if (how == CHILD_NEVER_STARTED)
            seat_refuse(SEAT_OF(item), why);
        else
            seat_leave(SEAT_OF(item));
    }
    timer_free(executor->idle_timer);
    free(executor);
    list_move(&waiting, &pool->waiting);
    for (struct list *item; (item = list_pop(&waiting));)
        seat_leave(SEAT_OF(item));
    if (!pool->is_stopped)
        timer_start(pool->warmer, how == CHILD_NEVER_STARTED ? REWARM_AFTER_FAILURE_MS : REWARM_MS);
}

/* Without flags, the daemon's owner may fill the GPU, and any other user half of it. */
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

/* There must be room for it. */
static struct executor *executor_start(struct pool *pool, struct account *account,
                                       bool is_exclusive, struct buffer *problem) {
    static const struct child_events events = {on_ready, on_left, on_ending, on_ended};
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
    list_init(&executor->seats);
    list_append(&pool->executors, &executor->node);
    return executor;
}

static size_t count_executors(const struct pool *pool, const struct account *account) {
    size_t count = 0;
    list_for_each (item, &pool->executors)
        count += EXECUTOR_OF(item)->account == account;
    return count;
}

/* Whether one will end soon, of this account's or, with NULL, of anyone's. */
static bool make_room(struct pool *pool, const struct account *account) {
    struct executor *leaver = NULL;
    list_for_each (item, &pool->executors) {
        struct executor *executor = EXECUTOR_OF(item);
        if (account && executor->account != account)
            continue;
        if (executor->state == EXECUTOR_IS_ENDING)
            return true;
        if (!leaver && is_spare(executor))
            leaver = executor;
    }
    if (leaver)
        child_retire(leaver->child);
    return leaver != NULL;
}

/* NULL with no error code: the request must wait for an executor to end. */
struct executor *pool_choose(struct pool *pool, struct account *account,
                             const struct seat_request *request, struct error_message *error,
                             struct buffer *problem) {
    bool is_exclusive = request->wish.is_exclusive != 0;
    struct executor *executor =
        is_exclusive ? NULL : find_shared(pool, account, request->wish.avoided);
    if (executor)
        return executor;
    unsigned most = pool->settings->max_executors, most_for_one = (most + 1) / 2;
    bool has_had_share =
        !user_is_privileged(account->user) && count_executors(pool, account) >= most_for_one;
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

static void warm_up(void *owner) {
    struct pool *pool = owner;
    struct span users = buffer_span(&pool->settings->warm_users);
    for (size_t at = 0; pool->gpu->arch != 0 && at < users.size; at += sizeof(uid_t)) {
        SCOPED_BUFFER(problem);
        struct account *account = account_of(&pool->accounts, *(const uid_t *)(users.data + at));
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
        if (!list_is_empty(&EXECUTOR_OF(item)->seats))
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
    for (struct list *item; (item = list_pop(&pool->accounts));)
        account_free(CONTAINER_OF(item, struct account, node));
}
