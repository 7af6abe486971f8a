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
    CHOICE_PATIENCE_US = 2 * 1000 * 1000,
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
    pch_choice_end(&flight->choice);
    pch_unref(flight->pch);
    flight->pch = NULL;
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
    visit_end(&flight->visit);
    stop_compiling(flight);
    locks_leave_request(&flights->locks, flight->key);
    flight->starter->flights--;
    contender_settle(flight->starter);
    advance_soon(flights);

    for (struct rider *rider; (rider = pop_rider(flight));) {
        rider->was_fetched_for = flight->is_fetched;
        rider->landed(rider, flight->outcome, flight->outcome && rider == feeder);
    }
    feed_free(&flight->feed);
    preamble_free(&flight->preamble);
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

static struct rider *first_rider(const struct flight *flight) {
    return CONTAINER_OF(flight->riders.next, struct rider, node);
}

static bool may_have_pch(const struct flight *flight) {
    return flight->preamble.ends.size > 0;
}

static struct pch_asker asker_for(struct flight *flight, uid_t user) {
    return (struct pch_asker){user, &flight->preamble, flight->request, flight->toolchain};
}

/* Nobody gets it before the commit, so that what was reported survives a crash. */
static void commit(struct flight *flight) {
    struct flights *flights = flight->flights;
    uid_t holder = flight->feed.last_proven_user;
    enter(flight, FLIGHT_COMMITTING);
    stop_compiling(flight);
    entry_add_holder(flight->outcome, holder);
    flight->store_call =
        store_put(flights->options.store, holder, flight->outcome, on_committed, flight);
    advance_soon(flights);
}

static void on_compiled(void *owner, struct entry *outcome) {
    struct flight *flight = owner;
    struct flights *flights = flight->flights;
    flight->outcome = outcome;
    if (outcome->kind != ENTRY_SETBACK)
        ++*(flight->request->job.link_inputs.size > 0 ? &flights->links : &flights->compiles);
    visit_share(&flight->visit, outcome);
    if (may_have_pch(flight) && outcome->kind != ENTRY_FAILURE) {
        struct pch_asker asker = asker_for(flight, flight->feed.last_proven_user);
        pch_shelf_learn(&flights->shelf, &asker, flight->pch, outcome,
                        compilation_report(flight->compilation));
    }
    if (outcome->kind == ENTRY_MODULE)
        commit(flight);
    else
        land(flight);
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
    struct rider *lender = first_rider(flight);
    list_for_each (item, &flight->riders) {
        struct rider *rider = CONTAINER_OF(item, struct rider, node);
        lender = rider->leases < lender->leases ? rider : lender;
    }
    list_remove(&lender->node);
    list_append(flight->riders.next, &lender->node); /* to the front, so that it feeds as well */
    lender->leases++;
    lender->leased(lender, socket);
}

static struct compilation_options options_for(const struct flight *flight) {
    struct flights *flights = flight->flights;
    return (struct compilation_options){
        .request = flight->request,
        .toolchain = flight->toolchain,
        .file_lane = flights->options.file_lane,
        .result_lane = &flights->result_lane,
        .timeout_s = flights->options.timeout_s,
        .memory_limit = flights->options.memory_limit,
        .user = first_rider(flight)->user,
    };
}

static void start_compiling(struct flight *flight, struct pch *pch) {
    static const struct compilation_events events = {on_worker_needed, on_file_needed, on_compiled};
    struct compilation_options options = options_for(flight);
    struct head_start start;
    if (pch) {
        flight->pch = pch_ref(pch);
        start = (struct head_start){pch->fd, pch->sizes, pch->outcome->manifest,
                                    view_take_numbering(first_rider(flight)->view)};
        options.head_start = &start;
    }
    enter(flight, FLIGHT_COMPILING);
    flight->compilation = compilation_start(options, &events, flight);
    feed_start(&flight->feed, &flight->riders, flight->compilation, on_starved);
}

struct pch_slot {
    struct list node;
    struct flights *flights;
    struct contender *user;
    int slot;
};

static void leave_pch_slot(struct pch_slot *held) {
    turns_leave_slot(&held->flights->turns, held->user, held->slot);
    list_remove(&held->node);
    free(held);
}

static void on_pch_made(void *owner, struct pch *pch) {
    struct flights *flights = ((struct pch_slot *)owner)->flights;
    leave_pch_slot(owner);
    pch_shelf_admit(&flights->shelf, pch);
    advance_soon(flights);
}

/* The making takes over the flight's slot. If another is free, the flight loses no time by that. */
static bool make_pch(struct flight *flight, const struct pch_option *option) {
    struct flights *flights = flight->flights;
    struct pch_slot *held = must_alloc(sizeof *held);
    struct pch_asker asker = asker_for(flight, first_rider(flight)->user);
    struct pch_order order = {.options = options_for(flight),
                              .contents = flights->options.contents,
                              .ended = on_pch_made,
                              .owner = held};
    if (!pch_shelf_make(&flights->shelf, &asker, option, &order)) {
        free(held);
        return false;
    }
    *held = (struct pch_slot){.flights = flights, .user = flight->slot_user, .slot = flight->slot};
    list_append(&flights->pch_slots, &held->node);
    flight->slot = NO_SLOT;
    flight->has_had_pch_made = true;
    enter(flight, FLIGHT_QUEUED);
    advance_soon(flights);
    return true;
}

static void on_pch_chosen(struct pch_choice *choice, const struct pch_option *option) {
    struct flight *flight = CONTAINER_OF(choice, struct flight, choice);
    if (!option || !option->precedent || flight->has_had_pch_made || !make_pch(flight, option))
        start_compiling(flight, option ? option->pch : NULL);
    pch_choice_end(choice);
}

/* A client that has kept compiles waiting is not waited for twice. */
static void use_slot(struct flight *flight) {
    if (visit_claim(&flight->visit, flight->flights->options.jobs)) {
        enter(flight, FLIGHT_CLAIMING);
        return;
    }
    struct rider *first = first_rider(flight);
    struct pch_asker asker = asker_for(flight, first->user);
    if (!may_have_pch(flight) || first->stalls > 0) {
        start_compiling(flight, NULL);
        return;
    }
    enter(flight, FLIGHT_CHOOSING);
    pch_choice_start(&flight->choice, &flight->flights->shelf, &asker, first->view, on_pch_chosen);
}

static bool waits_for_pch(struct flight *flight) {
    struct pch_asker asker = asker_for(flight, first_rider(flight)->user);
    return may_have_pch(flight) && pch_shelf_is_worth_waiting(&flight->flights->shelf, &asker);
}

static void queue(struct flight *flight) {
    enter(flight, FLIGHT_QUEUED);
    advance_soon(flight->flights);
}

static void on_fetched(struct visit *visit, struct entry *entry) {
    struct flight *flight = CONTAINER_OF(visit, struct flight, visit);
    struct rider *prover = first_rider(flight);
    visit_end(visit);
    flight->outcome = entry;
    flight->is_fetched = true;
    flight->feed =
        (struct feed){.feeder = prover, .is_proven = true, .last_proven_user = prover->user};
    commit(flight);
}

static void on_visit_cleared(struct visit *visit) {
    struct flight *flight = CONTAINER_OF(visit, struct flight, visit);
    if (flight->state == FLIGHT_CLAIMING)
        use_slot(flight);
    else
        queue(flight);
}

static void on_visit_blocked(struct visit *visit) {
    struct flight *flight = CONTAINER_OF(visit, struct flight, visit);
    stop_compiling(flight);
    enter(flight, FLIGHT_VISITING);
    advance_soon(flight->flights);
}

/* No daemon that works takes this long for one compile. */
static uint64_t patience_us(const struct flights *flights) {
    enum { MARGIN_S = 5 };
    return ((uint64_t)flights->options.timeout_s + MARGIN_S) * 1000 * 1000;
}

static void on_rechecked(void *owner, struct store_result *result) {
    static const struct visit_events events = {on_fetched, on_visit_cleared, on_visit_blocked};
    struct flight *flight = owner;
    struct flights *flights = flight->flights;
    flight->store_call = NULL;
    if (result->entries.pointers.size > 0)
        land(flight);
    else if (visit_start(&flight->visit, flights->options.remote, flight->request, &flight->riders,
                         patience_us(flights), &events))
        enter(flight, FLIGHT_VISITING);
    else
        queue(flight);
}

/* A daemon that is stopped keeps its locks. */
static bool has_waited_too_long(const struct flight *flight) {
    return monotonic_us() - flight->state_since_us > patience_us(flight->flights);
}

static void try_locking(struct flight *flight) {
    struct flights *flights = flight->flights;
    if (!locks_take_request(&flights->locks, flight->key) && !has_waited_too_long(flight))
        return;
    const struct rider *first = first_rider(flight);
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
        if (flight->state != FLIGHT_QUEUED || waits_for_pch(flight))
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
        use_slot(flight);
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
    bool was_checking = (flight->state == FLIGHT_CHOOSING || flight->visit.candidate) &&
                        rider == first_rider(flight);
    dismount(rider);
    if (list_is_empty(&flight->riders))
        flight->riderless_since_us = monotonic_us();
    if (flight->state == FLIGHT_COMPILING)
        feed_forget(&flight->feed, rider);
    else if (flight->state == FLIGHT_COMMITTING && flight->feed.feeder == rider)
        flight->feed.feeder = NULL;
    else if (was_checking || (flight->state != FLIGHT_COMMITTING && list_is_empty(&flight->riders)))
        land(flight);
}

/* Stops a compile from keeping others waiting for no one's benefit. May end the flight. */
static void watch_over(struct flight *flight) {
    const struct locks *locks = &flight->flights->locks;
    struct rider *stalled = feed_stalled_rider(&flight->feed);
    if (!stalled && !list_is_empty(&flight->riders))
        return;
    if (stalled)
        visit_step_aside(&flight->visit);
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

static void watch_check(struct flight *flight) {
    if (flight->state == FLIGHT_CHOOSING
            ? monotonic_us() - flight->state_since_us < CHOICE_PATIENCE_US
            : !visit_is_stalled(&flight->visit))
        return;
    first_rider(flight)->stalls++;
    land(flight);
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
        else
            watch_check(flight);
    }
    uint64_t claim = fill_slots(flights);
    locks_set_claim(&flights->locks, claim);
    flights->is_slot_wanted = claim != NO_CLAIM;

    bool waits_on_others = count_in_state(flights, FLIGHT_LOCKING) > 0 ||
                           (flights->is_slot_wanted && count_in_state(flights, FLIGHT_COMPILING) +
                                                               list_count(&flights->pch_slots) <
                                                           flights->options.jobs);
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
        if (toolchain && toolchain->has_pch && flights->options.pch.max_bytes > 0)
            preamble_read(&flight->preamble, &request->job);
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
    pch_shelf_init(&flights->shelf, options.pch);
    list_init(&flights->pch_slots);
    lane_init(&flights->result_lane);
    list_init(&flights->in_order);
}

void flights_stop(struct flights *flights) {
    for (struct list *item; (item = list_pop(&flights->in_order));)
        land(CONTAINER_OF(item, struct flight, in_order));
    pch_shelf_stop(&flights->shelf);
    for (struct list *item; (item = list_pop(&flights->pch_slots));)
        leave_pch_slot(CONTAINER_OF(item, struct pch_slot, node));
    map_clear(&flights->by_key, NULL);
    locks_close(&flights->locks);
    timer_free(flights->timer);
}
