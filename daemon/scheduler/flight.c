#include "daemon/scheduler/scheduler.h"
#include "util/io.h"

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
        fair_share_leave_slot(&flight->scheduler->fair_share, flight->slot_user, flight->slot);
    flight->compilation = NULL;
    flight->slot = NO_SLOT;
}

static void detach(struct waiter *waiter) {
    list_remove(&waiter->node);
    waiter->flight = NULL;
    waiter->user_share->waiters--;
    user_share_settle(waiter->user_share);
}

static struct waiter *pop_waiter(struct flight *flight) {
    struct list *item = list_pop(&flight->waiters);
    struct waiter *waiter = item ? CONTAINER_OF(item, struct waiter, node) : NULL;
    if (waiter)
        detach(waiter);
    return waiter;
}

void flight_finish(struct flight *flight) {
    struct scheduler *scheduler = flight->scheduler;
    const struct waiter *header_source = flight->feed.is_proven ? flight->feed.header_source : NULL;
    map_remove(&scheduler->by_key, &flight->by_key);
    list_remove(&flight->in_order);
    store_cancel(flight->store_call);
    remote_lookup_end(&flight->remote_lookup);
    stop_compiling(flight);
    lock_file_leave_request(&scheduler->lock_file, flight->key);
    flight->starter->flights--;
    user_share_settle(flight->starter);
    scheduler_advance_soon(scheduler);

    for (struct waiter *waiter; (waiter = pop_waiter(flight));) {
        waiter->was_fetched_for = flight->is_fetched;
        waiter->on_finished(waiter, flight->outcome, flight->outcome && waiter == header_source);
    }
    header_feed_free(&flight->feed);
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
    store_sync_memory(flight->scheduler->options.store);
    memory_cache_keep(flight->scheduler->options.memory, flight->outcome);
    flight_finish(flight);
}

static bool may_have_pch(const struct flight *flight) {
    return flight->preamble.ends.count > 0;
}

static struct pch_asker asker_for(struct flight *flight, uid_t user) {
    return (struct pch_asker){user, &flight->preamble, flight->request, flight->toolchain};
}

/* Nobody gets it before the commit, so that what was reported survives a crash. */
static void commit(struct flight *flight) {
    struct scheduler *scheduler = flight->scheduler;
    uid_t holder = flight->feed.last_proven_user;
    enter(flight, FLIGHT_COMMITTING);
    stop_compiling(flight);
    entry_add_holder(flight->outcome, holder);
    flight->store_call =
        store_put(scheduler->options.store, holder, flight->outcome, on_committed, flight);
    scheduler_advance_soon(scheduler);
}

static void on_compiled(void *owner, struct entry *outcome) {
    struct flight *flight = owner;
    struct scheduler *scheduler = flight->scheduler;
    flight->outcome = outcome;
    if (outcome->kind != ENTRY_TRANSIENT_FAILURE)
        ++*(flight->request->kind->is_link ? &scheduler->links : &scheduler->compiles);
    remote_lookup_share(&flight->remote_lookup, outcome);
    if (may_have_pch(flight) &&
        (outcome->kind == ENTRY_MODULE || outcome->kind == ENTRY_TRANSIENT_FAILURE)) {
        struct pch_asker asker = asker_for(flight, flight->feed.last_proven_user);
        pch_cache_learn(&scheduler->pch_cache, &asker, flight->pch, outcome,
                        compilation_report(flight->compilation));
    }
    if (entry_is_result(outcome))
        commit(flight);
    else
        flight_finish(flight);
}

static void on_file_needed(void *owner, struct span path) {
    header_feed_want(&((struct flight *)owner)->feed, path);
}

static void on_no_header_source(struct header_feed *feed) {
    flight_finish(CONTAINER_OF(feed, struct flight, feed));
}

/* The first rider lends the worker and feeds it. Whoever had the lease before may be the reason
 * that the compile is being tried again. */
static void put_lender_first(struct flight *flight) {
    struct waiter *lender = first_waiter(&flight->waiters);
    list_for_each (item, &flight->waiters) {
        struct waiter *waiter = CONTAINER_OF(item, struct waiter, node);
        lender = waiter->leases < lender->leases ? waiter : lender;
    }
    list_remove(&lender->node);
    list_append(flight->waiters.next, &lender->node);
}

static void on_worker_needed(void *owner, int socket) {
    struct flight *flight = owner;
    struct waiter *lender = first_waiter(&flight->waiters);
    lender->leases++;
    lender->leased(lender, socket, false);
}

static struct compilation_options options_for(const struct flight *flight) {
    struct scheduler *scheduler = flight->scheduler;
    return (struct compilation_options){
        .request = flight->request,
        .toolchain = flight->toolchain,
        .file_work_queue = scheduler->options.file_work_queue,
        .result_work_queue = &scheduler->result_work_queue,
        .timeout_s = scheduler->options.timeout_s,
        .memory_limit = scheduler->options.memory_limit,
        .user = first_waiter(&flight->waiters)->user,
    };
}

static void start_compiling(struct flight *flight, struct pch *pch) {
    static const struct compilation_events events = {on_worker_needed, on_file_needed, on_compiled};
    struct compilation_options options = options_for(flight);
    struct pch_input start;
    if (pch) {
        flight->pch = pch_ref(pch);
        start = (struct pch_input){pch->fd, pch->sizes, pch->outcome->manifest,
                                   file_view_take_numbering(first_waiter(&flight->waiters)->view)};
        options.pch_input = &start;
    }
    enter(flight, FLIGHT_COMPILING);
    flight->compilation = compilation_start(options, &events, flight);
    header_feed_start(&flight->feed, &flight->waiters, flight->compilation, on_no_header_source);
}

static void queue(struct flight *flight) {
    enter(flight, FLIGHT_QUEUED);
    scheduler_advance_soon(flight->scheduler);
}

/* The making takes over the flight's slot. If another is free, the flight loses no time by that. */
static bool make_pch(struct flight *flight, const struct pch_option *option) {
    struct scheduler *scheduler = flight->scheduler;
    struct pch_asker asker = asker_for(flight, first_waiter(&flight->waiters)->user);
    struct pch_order order = {.options = options_for(flight),
                              .files = scheduler->options.files,
                              .lender = first_waiter(&flight->waiters)};
    if (!pch_slots_make(&scheduler->pch_slots, flight->slot_user, flight->slot, &asker, option,
                        order))
        return false;
    flight->slot = NO_SLOT;
    flight->has_had_pch_made = true;
    queue(flight);
    return true;
}

static void on_pch_chosen(struct pch_choice *choice, const struct pch_option *option) {
    struct flight *flight = CONTAINER_OF(choice, struct flight, choice);
    if (!option || !option->pch_candidate || flight->has_had_pch_made || !make_pch(flight, option))
        start_compiling(flight, option ? option->pch : NULL);
    pch_choice_end(choice);
}

/* A client that has kept compiles waiting is not waited for twice. */
void flight_use_slot(struct flight *flight) {
    if (remote_lookup_claim(&flight->remote_lookup, flight->scheduler->options.jobs)) {
        enter(flight, FLIGHT_CLAIMING);
        return;
    }
    put_lender_first(flight);
    struct waiter *first = first_waiter(&flight->waiters);
    struct pch_asker asker = asker_for(flight, first->user);
    if (!may_have_pch(flight) || first->stalls > 0 ||
        (flight->request->kind->is_lent && !first->lends_for_pchs)) {
        start_compiling(flight, NULL);
        return;
    }
    enter(flight, FLIGHT_CHOOSING);
    pch_choice_start(&flight->choice, &flight->scheduler->pch_cache, &asker, first->view,
                     on_pch_chosen);
}

bool flight_waits_for_pch(struct flight *flight) {
    struct pch_asker asker = asker_for(flight, first_waiter(&flight->waiters)->user);
    return may_have_pch(flight) &&
           pch_cache_is_worth_waiting(&flight->scheduler->pch_cache, &asker);
}

static void on_fetched(struct remote_lookup *remote_lookup, struct entry *entry) {
    struct flight *flight = CONTAINER_OF(remote_lookup, struct flight, remote_lookup);
    struct waiter *prover = first_waiter(&flight->waiters);
    remote_lookup_end(remote_lookup);
    flight->outcome = entry;
    flight->is_fetched = true;
    flight->feed = (struct header_feed){
        .header_source = prover, .is_proven = true, .last_proven_user = prover->user};
    commit(flight);
}

static void on_remote_cleared(struct remote_lookup *remote_lookup) {
    struct flight *flight = CONTAINER_OF(remote_lookup, struct flight, remote_lookup);
    if (flight->state == FLIGHT_CLAIMING)
        flight_use_slot(flight);
    else
        queue(flight);
}

static void on_remote_blocked(struct remote_lookup *remote_lookup) {
    struct flight *flight = CONTAINER_OF(remote_lookup, struct flight, remote_lookup);
    stop_compiling(flight);
    enter(flight, FLIGHT_ASKING_REMOTE);
    scheduler_advance_soon(flight->scheduler);
}

/* No daemon that works takes this long for one compile. */
static uint64_t patience_us(const struct scheduler *scheduler) {
    enum { MARGIN_S = 5 };
    return ((uint64_t)scheduler->options.timeout_s + MARGIN_S) * 1000 * 1000;
}

static void on_rechecked(void *owner, struct store_result *result) {
    static const struct remote_lookup_events events = {on_fetched, on_remote_cleared,
                                                       on_remote_blocked};
    struct flight *flight = owner;
    struct scheduler *scheduler = flight->scheduler;
    flight->store_call = NULL;
    if (result->entries.pointers.count > 0)
        flight_finish(flight);
    else if (remote_lookup_start(&flight->remote_lookup, scheduler->options.remote, flight->request,
                                 &flight->waiters, patience_us(scheduler), &events))
        enter(flight, FLIGHT_ASKING_REMOTE);
    else
        queue(flight);
}

bool flight_has_waited_too_long(const struct flight *flight) {
    return monotonic_us() - flight->state_since_us > patience_us(flight->scheduler);
}

void flight_try_locking(struct flight *flight) {
    struct scheduler *scheduler = flight->scheduler;
    if (!lock_file_take_request(&scheduler->lock_file, flight->key) &&
        !flight_has_waited_too_long(flight))
        return;
    const struct waiter *first = first_waiter(&flight->waiters);
    enter(flight, FLIGHT_RECHECKING);
    flight->store_call = store_find(scheduler->options.store, first->user, flight->request,
                                    buffer_span(first->tried_ids), on_rechecked, flight);
}

void flight_drop_waiter(struct flight *flight, struct waiter *waiter) {
    bool was_checking = (flight->state == FLIGHT_CHOOSING || flight->remote_lookup.candidate) &&
                        waiter == first_waiter(&flight->waiters);
    detach(waiter);
    if (list_is_empty(&flight->waiters))
        flight->abandoned_since_us = monotonic_us();
    if (flight->state == FLIGHT_COMPILING)
        header_feed_forget(&flight->feed, waiter);
    else if (flight->state == FLIGHT_COMMITTING && flight->feed.header_source == waiter)
        flight->feed.header_source = NULL;
    else if (was_checking ||
             (flight->state != FLIGHT_COMMITTING && list_is_empty(&flight->waiters)))
        flight_finish(flight);
}

void flight_add_waiter(struct flight *flight, struct waiter *waiter,
                       struct user_share *user_share) {
    waiter->flight = flight;
    waiter->user_share = user_share;
    user_share->waiters++;
    list_append(&flight->waiters, &waiter->node);
}

struct flight *flight_new(struct scheduler *scheduler, struct key key, struct request *request,
                          struct toolchain *toolchain, struct user_share *starter) {
    struct flight *flight = must_alloc(sizeof *flight);
    *flight = (struct flight){.scheduler = scheduler,
                              .key = key,
                              .request = request_ref(request),
                              .toolchain = toolchain_ref(toolchain),
                              .starter = starter,
                              .slot = NO_SLOT};
    starter->flights++;
    if (request->kind->may_use_pch && (request->kind->is_lent || !toolchain->pch_problem) &&
        scheduler->options.pch.max_bytes > 0)
        preamble_read(&flight->preamble, request);
    enter(flight, FLIGHT_LOCKING);
    list_init(&flight->waiters);
    map_insert(&scheduler->by_key, &flight->by_key, BYTES_OF(flight->key));
    list_append(&scheduler->in_order, &flight->in_order);
    scheduler_advance_soon(scheduler);
    return flight;
}
