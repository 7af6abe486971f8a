/*
 * Locks held by other daemons give no event when they are released, so one timer advances every
 * flight: at once when something changed here, often while a flight waits on another daemon, and
 * seldom while there are only compiles to watch over. With no flights it does not run.
 */
#include "daemon/build/flight.h"

#include "proto/io.h"

enum {
    LOCK_POLL_MS = 5,
    WATCH_POLL_MS = 250,
    /* A compile that no one waits for may finish within this time, for whoever asks next. */
    RIDERLESS_GRACE_US = 10 * 1000 * 1000,
};

static void advance_soon(struct flights *flights) {
    timer_start(flights->timer, 0);
}

static void enter(struct flight *flight, enum flight_state state) {
    flight->state = state;
    flight->state_since_us = monotonic_us();
}

static void stop_compiling(struct flight *flight) {
    compilation_free(flight->compilation);
    if (flight->slot != NO_SLOT)
        turns_leave_slot(&flight->flights->turns, flight->slot_user, flight->slot);
    flight->compilation = NULL;
    flight->slot = NO_SLOT;
}

static void dismount(struct rider *rider) {
    list_remove(&rider->node);
    rider->flight = NULL;
    rider->contender->riders--;
    contender_settle(rider->contender);
}

static struct rider *pop_rider(struct flight *flight) {
    struct list *item = list_pop(&flight->riders);
    struct rider *rider = item ? CONTAINER_OF(item, struct rider, node) : NULL;
    if (rider)
        dismount(rider);
    return rider;
}

/* Ends the flight. Without an outcome, its riders look in the cache again. */
static void land(struct flight *flight) {
    struct flights *flights = flight->flights;
    const struct rider *feeder = flight->feed.is_proven ? flight->feed.feeder : NULL;
    map_remove(&flights->by_key, &flight->by_key);
    list_remove(&flight->in_order);
    store_cancel(flight->store_call);
    stop_compiling(flight);
    locks_leave_request(&flights->locks, flight->key);
    flight->starter->flights--;
    contender_settle(flight->starter);
    advance_soon(flights);

    for (struct rider *rider; (rider = pop_rider(flight));)
        rider->landed(rider, flight->outcome, flight->outcome && rider == feeder);
    feed_free(&flight->feed);
    entry_unref(flight->outcome);
    request_unref(flight->request);
    toolchain_unref(flight->toolchain);
    free(flight);
}

static void on_committed(void *owner, struct store_result *result) {
    (void)result;
    struct flight *flight = owner;
    flight->store_call = NULL;
    store_sync_memory(flight->flights->options.store);
    memory_keep(flight->flights->options.memory, flight->outcome);
    land(flight);
}

static void on_compiled(void *owner, struct entry *outcome) {
    struct flight *flight = owner;
    struct flights *flights = flight->flights;
    flight->outcome = outcome;
    if (outcome->kind != ENTRY_SETBACK)
        ++*(flight->request->job.link_inputs.size > 0 ? &flights->links : &flights->compiles);
    entry_add_holder(outcome, flight->feed.last_proven_user);
    if (outcome->kind != ENTRY_MODULE) {
        land(flight);
        return;
    }
    /* Nobody gets it before the commit, so that what was reported survives a crash. */
    enter(flight, FLIGHT_COMMITTING);
    stop_compiling(flight);

    flight->store_call = store_put(flights->options.store, flight->feed.last_proven_user, outcome,
                                   on_committed, flight);
    advance_soon(flights);
}

static void on_file_needed(void *owner, struct span path) {
    feed_want(&((struct flight *)owner)->feed, path);
}

static void on_starved(struct feed *feed) {
    land(CONTAINER_OF(feed, struct flight, feed));
}

/* Whoever had the lease before may be the reason that the compile is being tried again. */
static void on_worker_needed(void *owner, int socket) {
    struct flight *flight = owner;
    struct rider *lender = CONTAINER_OF(flight->riders.next, struct rider, node);
    list_for_each (item, &flight->riders) {
        struct rider *rider = CONTAINER_OF(item, struct rider, node);
        lender = rider->leases < lender->leases ? rider : lender;
    }
    list_remove(&lender->node);
    list_append(flight->riders.next, &lender->node); /* to the front, so that it feeds as well */
    lender->leases++;
    lender->leased(lender, socket);
}

static void start_compiling(struct flight *flight) {
    static const struct compilation_events events = {on_worker_needed, on_file_needed, on_compiled};
    struct flights *flights = flight->flights;
    struct compilation_options options = {
        .request = flight->request,
        .toolchain = flight->toolchain,
        .file_lane = flights->options.file_lane,
        .result_lane = &flights->result_lane,
        .timeout_s = flights->options.timeout_s,
        .memory_limit = flights->options.memory_limit,
        .user = flight->slot_user->user,
    };
    enter(flight, FLIGHT_COMPILING);
    flight->compilation = compilation_start(options, &events, flight);
    feed_start(&flight->feed, &flight->riders, flight->compilation, on_starved);
}

static void on_rechecked(void *owner, struct store_result *result) {
    struct flight *flight = owner;
    flight->store_call = NULL;
    if (result->entries.pointers.size > 0) {
        land(flight);
        return;
    }
    enter(flight, FLIGHT_QUEUED);
    advance_soon(flight->flights);
}

/* A daemon that is stopped keeps its locks. No working one holds them this long for one compile. */
static bool has_waited_too_long(const struct flight *flight) {
    enum { MARGIN_S = 5 };
    uint64_t patience_s = (uint64_t)flight->flights->options.timeout_s + MARGIN_S;
    return monotonic_us() - flight->state_since_us > patience_s * 1000 * 1000;
}

static void try_locking(struct flight *flight) {
    struct flights *flights = flight->flights;
    if (!locks_take_request(&flights->locks, flight->key) && !has_waited_too_long(flight))
        return;
    const struct rider *first = CONTAINER_OF(flight->riders.next, struct rider, node);
    enter(flight, FLIGHT_RECHECKING);
    flight->store_call = store_find(flights->options.store, first->user, flight->request,
                                    buffer_span(first->tried_ids), on_rechecked, flight);
}

static size_t count_in_state(const struct flights *flights, enum flight_state state) {
    size_t count = 0;
    list_for_each (item, &flights->in_order)
        count += CONTAINER_OF(item, struct flight, in_order)->state == state;
    return count;
}

/* A flight goes in the turn of any of its riders. */
static void offer_queued_flights(struct flights *flights) {
    list_for_each (item, &flights->turns.contenders)
        CONTAINER_OF(item, struct contender, node)->next = NULL;
    list_for_each (item, &flights->in_order) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        if (flight->state != FLIGHT_QUEUED)
            continue;
        list_for_each (node, &flight->riders) {
            struct contender *contender = CONTAINER_OF(node, struct rider, node)->contender;
            contender->next = contender->next ? contender->next : flight;
        }
    }
}

/* Returns the best claim that is left waiting. */
static uint64_t fill_slots(struct flights *flights) {
    for (;;) {
        uint64_t claim;
        offer_queued_flights(flights);
        struct contender *contender = turns_choose(&flights->turns, &claim);
        if (!contender)
            return NO_CLAIM;
        struct flight *flight = contender->next;
        bool is_stuck =
            has_waited_too_long(flight) && count_in_state(flights, FLIGHT_COMPILING) == 0;
        flight->slot = turns_take_slot(&flights->turns, contender, claim, is_stuck);
        if (flight->slot == NO_SLOT)
            return claim;
        flight->slot_user = contender;
        start_compiling(flight);
    }
}

/* The newest has the least to lose. Its riders queue again. */
static void yield_newest_compile(struct flights *flights, const struct contender *contender) {
    struct flight *newest = NULL;
    list_for_each (item, &flights->in_order) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        if (flight->state == FLIGHT_COMPILING && flight->slot_user == contender &&
            (!newest || flight->state_since_us > newest->state_since_us))
            newest = flight;
    }
    if (newest)
        land(newest);
}

static void drop_rider(struct flight *flight, struct rider *rider) {
    dismount(rider);
    if (list_is_empty(&flight->riders))
        flight->riderless_since_us = monotonic_us();
    if (flight->state == FLIGHT_COMPILING)
        feed_forget(&flight->feed, rider);
    else if (flight->state == FLIGHT_COMMITTING && flight->feed.feeder == rider)
        flight->feed.feeder = NULL;
    else if (flight->state != FLIGHT_COMMITTING && list_is_empty(&flight->riders))
        land(flight);
}

/* Stops a compile from keeping others waiting for no one's benefit. May end the flight. */
static void watch_over(struct flight *flight) {
    const struct locks *locks = &flight->flights->locks;
    struct rider *stalled = feed_stalled_rider(&flight->feed);
    if (!stalled && !list_is_empty(&flight->riders))
        return;
    bool is_awaited = locks_request_is_awaited(locks, flight->key);
    bool is_slot_wanted = flight->flights->is_slot_wanted || locks_slot_is_wanted(locks);
    if (stalled && (is_awaited || is_slot_wanted || list_count(&flight->riders) > 1)) {
        stalled->stalls++;
        drop_rider(flight, stalled);
        stalled->landed(stalled, NULL, false);
    } else if (!stalled && !is_awaited &&
               (is_slot_wanted ||
                monotonic_us() - flight->riderless_since_us > RIDERLESS_GRACE_US)) {
        land(flight);
    }
}

static void advance(void *owner) {
    struct flights *flights = owner;
    locks_refresh(&flights->locks);
    /* Ending a flight frees no other, and what it makes goes to the end of the list. */
    for (struct list *item = flights->in_order.next, *next; item != &flights->in_order;
         item = next) {
        struct flight *flight = CONTAINER_OF(item, struct flight, in_order);
        next = item->next;
        if (flight->state == FLIGHT_LOCKING)
            try_locking(flight);
        else if (flight->state == FLIGHT_COMPILING)
            watch_over(flight);
    }
    uint64_t claim = fill_slots(flights);
    locks_set_claim(&flights->locks, claim);
    flights->is_slot_wanted = claim != NO_CLAIM;

    bool waits_on_others = count_in_state(flights, FLIGHT_LOCKING) > 0 ||
                           (flights->is_slot_wanted &&
                            count_in_state(flights, FLIGHT_COMPILING) < flights->options.jobs);
    if (!list_is_empty(&flights->in_order))
        timer_start(flights->timer, waits_on_others ? LOCK_POLL_MS : WATCH_POLL_MS);
    struct contender *usurper = turns_find_usurper(&flights->turns, claim);
    if (usurper)
        yield_newest_compile(flights, usurper);
}

static struct flight *find_flight(const struct flights *flights, struct key key,
                                  const struct request *request) {
    for (struct map_node *node = map_find(&flights->by_key, BYTES_OF(key)); node;
         node = map_find_next(node)) {
        struct flight *flight = CONTAINER_OF(node, struct flight, by_key);
        if (span_equal(buffer_span(&flight->request->canonical), buffer_span(&request->canonical)))
            return flight;
    }
    return NULL;
}

bool flight_join(struct flights *flights, struct rider *rider, struct request *request,
                 struct toolchain *toolchain, struct key variant) {
    struct key key = key_extend(request->key, BYTES_OF(variant));
    struct flight *flight = find_flight(flights, key, request);
    struct contender *contender = turns_contender(&flights->turns, rider->user);
    if (!flight && contender->flights >= flights->options.user_compiles)
        return false;
    if (!flight) {
        contender->flights++;
        flight = must_alloc(sizeof *flight);
        *flight = (struct flight){.flights = flights,
                                  .key = key,
                                  .request = request_ref(request),
                                  .toolchain = toolchain_ref(toolchain),
                                  .starter = contender,
                                  .slot = NO_SLOT};
        enter(flight, FLIGHT_LOCKING);
        list_init(&flight->riders);
        map_insert(&flights->by_key, &flight->by_key, BYTES_OF(flight->key));
        list_append(&flights->in_order, &flight->in_order);
        advance_soon(flights);
    }
    rider->flight = flight;
    rider->contender = contender;
    contender->riders++;
    list_append(&flight->riders, &rider->node);
    return true;
}

void flight_leave(struct rider *rider) {
    if (rider->flight)
        drop_rider(rider->flight, rider);
}

size_t flights_started_by(const struct flights *flights, uid_t user) {
    const struct contender *contender = turns_find(&flights->turns, user);
    return contender ? contender->flights : 0;
}

void flights_init(struct flights *flights, struct flights_options options) {
    *flights = (struct flights){.options = options, .timer = timer_new(advance, flights)};
    locks_open(&flights->locks, options.cache_dir, options.jobs);
    turns_init(&flights->turns, &flights->locks);
    lane_init(&flights->result_lane);
    list_init(&flights->in_order);
}

void flights_stop(struct flights *flights) {
    for (struct list *item; (item = list_pop(&flights->in_order));)
        land(CONTAINER_OF(item, struct flight, in_order));
    map_clear(&flights->by_key, NULL);
    locks_close(&flights->locks);
    timer_free(flights->timer);
}
