#include "daemon/build/flights.h"
#include "proto/io.h"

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

void flight_land(struct flight *flight) {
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
    flights_advance_soon(flights);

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
    flight_land(flight);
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
    flights_advance_soon(flights);
}

static void on_compiled(void *owner, struct entry *outcome) {
    struct flight *flight = owner;
    struct flights *flights = flight->flights;
    flight->outcome = outcome;
    if (outcome->kind != ENTRY_SETBACK)
        ++*(job_is_link(&flight->request->job) ? &flights->links : &flights->compiles);
    visit_share(&flight->visit, outcome);
    if (may_have_pch(flight) && (outcome->kind == ENTRY_MODULE || outcome->kind == ENTRY_SETBACK)) {
        struct pch_asker asker = asker_for(flight, flight->feed.last_proven_user);
        pch_shelf_learn(&flights->shelf, &asker, flight->pch, outcome,
                        compilation_report(flight->compilation));
    }
    if (entry_is_result(outcome))
        commit(flight);
    else
        flight_land(flight);
}

static void on_file_needed(void *owner, struct span path) {
    feed_want(&((struct flight *)owner)->feed, path);
}

static void on_starved(struct feed *feed) {
    flight_land(CONTAINER_OF(feed, struct flight, feed));
}

/* The first rider lends the worker and feeds it. Whoever had the lease before may be the reason
 * that the compile is being tried again. */
static void put_lender_first(struct flight *flight) {
    struct rider *lender = first_rider(&flight->riders);
    list_for_each (item, &flight->riders) {
        struct rider *rider = CONTAINER_OF(item, struct rider, node);
        lender = rider->leases < lender->leases ? rider : lender;
    }
    list_remove(&lender->node);
    list_append(flight->riders.next, &lender->node);
}

static void on_worker_needed(void *owner, int socket) {
    struct flight *flight = owner;
    struct rider *lender = first_rider(&flight->riders);
    lender->leases++;
    lender->leased(lender, socket, false);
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
        .user = first_rider(&flight->riders)->user,
    };
}

static void start_compiling(struct flight *flight, struct pch *pch) {
    static const struct compilation_events events = {on_worker_needed, on_file_needed, on_compiled};
    struct compilation_options options = options_for(flight);
    struct head_start start;
    if (pch) {
        flight->pch = pch_ref(pch);
        start = (struct head_start){pch->fd, pch->sizes, pch->outcome->manifest,
                                    view_take_numbering(first_rider(&flight->riders)->view)};
        options.head_start = &start;
    }
    enter(flight, FLIGHT_COMPILING);
    flight->compilation = compilation_start(options, &events, flight);
    feed_start(&flight->feed, &flight->riders, flight->compilation, on_starved);
}

static void queue(struct flight *flight) {
    enter(flight, FLIGHT_QUEUED);
    flights_advance_soon(flight->flights);
}

/* The making takes over the flight's slot. If another is free, the flight loses no time by that. */
static bool make_pch(struct flight *flight, const struct pch_option *option) {
    struct flights *flights = flight->flights;
    struct pch_asker asker = asker_for(flight, first_rider(&flight->riders)->user);
    struct pch_order order = {.options = options_for(flight),
                              .contents = flights->options.contents,
                              .lender = first_rider(&flight->riders)};
    if (!pch_slots_make(&flights->pch_slots, flight->slot_user, flight->slot, &asker, option,
                        order))
        return false;
    flight->slot = NO_SLOT;
    flight->has_had_pch_made = true;
    queue(flight);
    return true;
}

static void on_pch_chosen(struct pch_choice *choice, const struct pch_option *option) {
    struct flight *flight = CONTAINER_OF(choice, struct flight, choice);
    if (!option || !option->precedent || flight->has_had_pch_made || !make_pch(flight, option))
        start_compiling(flight, option ? option->pch : NULL);
    pch_choice_end(choice);
}

/* A client that has kept compiles waiting is not waited for twice. */
void flight_use_slot(struct flight *flight) {
    if (visit_claim(&flight->visit, flight->flights->options.jobs)) {
        enter(flight, FLIGHT_CLAIMING);
        return;
    }
    put_lender_first(flight);
    struct rider *first = first_rider(&flight->riders);
    struct pch_asker asker = asker_for(flight, first->user);
    if (!may_have_pch(flight) || first->stalls > 0 ||
        (flight->request->is_lent && !first->lends_for_pchs)) {
        start_compiling(flight, NULL);
        return;
    }
    enter(flight, FLIGHT_CHOOSING);
    pch_choice_start(&flight->choice, &flight->flights->shelf, &asker, first->view, on_pch_chosen);
}

bool flight_waits_for_pch(struct flight *flight) {
    struct pch_asker asker = asker_for(flight, first_rider(&flight->riders)->user);
    return may_have_pch(flight) && pch_shelf_is_worth_waiting(&flight->flights->shelf, &asker);
}

static void on_fetched(struct visit *visit, struct entry *entry) {
    struct flight *flight = CONTAINER_OF(visit, struct flight, visit);
    struct rider *prover = first_rider(&flight->riders);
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
        flight_use_slot(flight);
    else
        queue(flight);
}

static void on_visit_blocked(struct visit *visit) {
    struct flight *flight = CONTAINER_OF(visit, struct flight, visit);
    stop_compiling(flight);
    enter(flight, FLIGHT_VISITING);
    flights_advance_soon(flight->flights);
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
        flight_land(flight);
    else if (visit_start(&flight->visit, flights->options.remote, flight->request, &flight->riders,
                         patience_us(flights), &events))
        enter(flight, FLIGHT_VISITING);
    else
        queue(flight);
}

bool flight_has_waited_too_long(const struct flight *flight) {
    return monotonic_us() - flight->state_since_us > patience_us(flight->flights);
}

void flight_try_locking(struct flight *flight) {
    struct flights *flights = flight->flights;
    if (!locks_take_request(&flights->locks, flight->key) && !flight_has_waited_too_long(flight))
        return;
    const struct rider *first = first_rider(&flight->riders);
    enter(flight, FLIGHT_RECHECKING);
    flight->store_call = store_find(flights->options.store, first->user, flight->request,
                                    buffer_span(first->tried_ids), on_rechecked, flight);
}

void flight_drop_rider(struct flight *flight, struct rider *rider) {
    bool was_checking = (flight->state == FLIGHT_CHOOSING || flight->visit.candidate) &&
                        rider == first_rider(&flight->riders);
    dismount(rider);
    if (list_is_empty(&flight->riders))
        flight->riderless_since_us = monotonic_us();
    if (flight->state == FLIGHT_COMPILING)
        feed_forget(&flight->feed, rider);
    else if (flight->state == FLIGHT_COMMITTING && flight->feed.feeder == rider)
        flight->feed.feeder = NULL;
    else if (was_checking || (flight->state != FLIGHT_COMMITTING && list_is_empty(&flight->riders)))
        flight_land(flight);
}

void flight_add_rider(struct flight *flight, struct rider *rider, struct contender *contender) {
    rider->flight = flight;
    rider->contender = contender;
    contender->riders++;
    list_append(&flight->riders, &rider->node);
}

struct flight *flight_new(struct flights *flights, struct key key, struct request *request,
                          struct toolchain *toolchain, struct contender *starter) {
    struct flight *flight = must_alloc(sizeof *flight);
    *flight = (struct flight){.flights = flights,
                              .key = key,
                              .request = request_ref(request),
                              .toolchain = toolchain_ref(toolchain),
                              .starter = starter,
                              .slot = NO_SLOT};
    starter->flights++;
    if ((request->is_lent || !toolchain->pch_problem) && !job_is_link(&request->job) &&
        flights->options.pch.max_bytes > 0)
        preamble_read(&flight->preamble, &request->job);
    enter(flight, FLIGHT_LOCKING);
    list_init(&flight->riders);
    map_insert(&flights->by_key, &flight->by_key, BYTES_OF(flight->key));
    list_append(&flights->in_order, &flight->in_order);
    flights_advance_soon(flights);
    return flight;
}
