/*
 * Locks held by other daemons give no event when they are released, so one timer advances every
 * flight: at once when something changed here, often while a flight waits on another daemon, and
 * seldom while there are only compiles to watch over. With no flights it does not run.
 */
#include "daemon/scheduler/scheduler.h"

#include "util/io.h"

enum {
    LOCK_POLL_MS = 5,
    WATCH_POLL_MS = 250,
    /* A compile that no one waits for may finish within this time, for whoever asks next. */
    RIDERLESS_GRACE_US = 10 * 1000 * 1000,
    CHOICE_PATIENCE_US = 2 * 1000 * 1000,
};

static size_t count_in_state(const struct scheduler *scheduler, enum flight_state state) {
    size_t count = 0;
    list_for_each (item, &scheduler->in_order)
        count += CONTAINER_OF(item, struct flight, in_order)->state == state;
    return count;
}

/* A flight goes in the turn of any of its riders. */
static void offer_queued_flights(struct scheduler *scheduler) {
    list_for_each (item, &scheduler->fair_share.user_shares)
        CONTAINER_OF(item, struct user_share, node)->next = NULL;
    list_for_each (item, &scheduler->in_order) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        if (flight->state != FLIGHT_QUEUED || flight_waits_for_pch(flight))
            continue;
        list_for_each (node, &flight->waiters) {
            struct user_share *user_share = CONTAINER_OF(node, struct waiter, node)->user_share;
            user_share->next = user_share->next ? user_share->next : flight;
        }
    }
}

/* Returns the best claim that is left waiting. */
static uint64_t fill_slots(struct scheduler *scheduler) {
    for (;;) {
        uint64_t claim;
        offer_queued_flights(scheduler);
        struct user_share *user_share = fair_share_choose(&scheduler->fair_share, &claim);
        if (!user_share)
            return NO_CLAIM;
        struct flight *flight = user_share->next;
        bool is_stuck =
            flight_has_waited_too_long(flight) && count_in_state(scheduler, FLIGHT_COMPILING) == 0;
        flight->slot = fair_share_take_slot(&scheduler->fair_share, user_share, claim, is_stuck);
        if (flight->slot == NO_SLOT)
            return claim;
        flight->slot_user = user_share;
        flight_use_slot(flight);
    }
}

/* The newest has the least to lose. Its riders queue again. */
static void yield_newest_compile(struct scheduler *scheduler, const struct user_share *user_share) {
    struct flight *newest = NULL;
    list_for_each (item, &scheduler->in_order) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        if (flight->state == FLIGHT_COMPILING && flight->slot_user == user_share &&
            (!newest || flight->state_since_us > newest->state_since_us))
            newest = flight;
    }
    if (newest)
        flight_finish(newest);
}

/* Stops a compile from keeping others waiting for no one's benefit. May end the flight. */
static void watch_over(struct flight *flight) {
    const struct lock_file *lock_file = &flight->scheduler->lock_file;
    struct waiter *stalled = header_feed_stalled_waiter(&flight->feed);
    if (!stalled && !list_is_empty(&flight->waiters))
        return;
    if (stalled)
        remote_lookup_step_aside(&flight->remote_lookup);
    bool is_awaited = lock_file_request_is_awaited(lock_file, flight->key);
    bool is_slot_wanted = flight->scheduler->is_slot_wanted || lock_file_slot_is_wanted(lock_file);
    if (stalled && (is_awaited || is_slot_wanted || list_count(&flight->waiters) > 1)) {
        stalled->stalls++;
        flight_drop_waiter(flight, stalled);
        stalled->on_finished(stalled, NULL, false);
    } else if (!stalled && !is_awaited &&
               (is_slot_wanted ||
                monotonic_us() - flight->abandoned_since_us > RIDERLESS_GRACE_US)) {
        flight_finish(flight);
    }
}

static void watch_check(struct flight *flight) {
    if (flight->state == FLIGHT_CHOOSING
            ? monotonic_us() - flight->state_since_us < CHOICE_PATIENCE_US
            : !remote_lookup_is_stalled(&flight->remote_lookup))
        return;
    first_waiter(&flight->waiters)->stalls++;
    flight_finish(flight);
}

static void advance(void *owner) {
    struct scheduler *scheduler = owner;
    lock_file_refresh(&scheduler->lock_file);
    /* Ending a flight frees no other, and what it makes goes to the end of the list. */
    for (struct list *item = scheduler->in_order.next, *next; item != &scheduler->in_order;
         item = next) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        next = item->next;
        if (flight->state == FLIGHT_LOCKING)
            flight_try_locking(flight);
        else if (flight->state == FLIGHT_COMPILING)
            watch_over(flight);
        else
            watch_check(flight);
    }
    uint64_t claim = fill_slots(scheduler);
    lock_file_set_claim(&scheduler->lock_file, claim);
    scheduler->is_slot_wanted = claim != NO_CLAIM;

    bool waits_on_others =
        count_in_state(scheduler, FLIGHT_LOCKING) > 0 ||
        (scheduler->is_slot_wanted &&
         count_in_state(scheduler, FLIGHT_COMPILING) + list_count(&scheduler->pch_slots.held) <
             scheduler->options.jobs);
    if (!list_is_empty(&scheduler->in_order))
        timer_start(scheduler->timer, waits_on_others ? LOCK_POLL_MS : WATCH_POLL_MS);
    struct user_share *over_share_user =
        fair_share_find_over_share_user(&scheduler->fair_share, claim);
    if (over_share_user)
        yield_newest_compile(scheduler, over_share_user);
}

static struct flight *find_flight(const struct scheduler *scheduler, struct key key,
                                  const struct request *request) {
    for (struct map_node *node = map_find(&scheduler->by_key, BYTES_OF(key)); node;
         node = map_find_next(node)) {
        struct flight *flight = CONTAINER_OF(node, struct flight, by_key);
        if (span_equal(buffer_span(&flight->request->canonical), buffer_span(&request->canonical)))
            return flight;
    }
    return NULL;
}

bool flight_join(struct scheduler *scheduler, struct waiter *waiter, struct request *request,
                 struct toolchain *toolchain, struct key variant) {
    struct key key = key_extend(request->key, BYTES_OF(variant));
    struct flight *flight = find_flight(scheduler, key, request);
    struct user_share *user_share = fair_share_user_share(&scheduler->fair_share, waiter->user);
    if (!flight && user_share->flights >= scheduler->options.user_compiles)
        return false;
    if (!flight)
        flight = flight_new(scheduler, key, request, toolchain, user_share);
    flight_add_waiter(flight, waiter, user_share);
    return true;
}

void flight_leave(struct waiter *waiter) {
    if (waiter->flight)
        flight_drop_waiter(waiter->flight, waiter);
}

size_t scheduler_started_by(const struct scheduler *scheduler, uid_t user) {
    const struct user_share *user_share = fair_share_find(&scheduler->fair_share, user);
    return user_share ? user_share->flights : 0;
}

void scheduler_init(struct scheduler *scheduler, struct scheduler_options options) {
    *scheduler = (struct scheduler){.options = options, .timer = timer_new(advance, scheduler)};
    lock_file_open(&scheduler->lock_file, options.cache_dir, options.jobs);
    fair_share_init(&scheduler->fair_share, &scheduler->lock_file);
    pch_cache_init(&scheduler->pch_cache, options.pch);
    pch_slots_init(&scheduler->pch_slots, &scheduler->fair_share, &scheduler->pch_cache,
                   scheduler->timer);
    work_queue_init(&scheduler->result_work_queue);
    list_init(&scheduler->in_order);
}

void scheduler_stop(struct scheduler *scheduler) {
    for (struct list *item; (item = list_pop(&scheduler->in_order));)
        flight_finish(CONTAINER_OF(item, struct flight, in_order));
    pch_cache_stop(&scheduler->pch_cache);
    pch_slots_stop(&scheduler->pch_slots);
    map_clear(&scheduler->by_key, NULL);
    lock_file_close(&scheduler->lock_file);
    timer_free(scheduler->timer);
}
