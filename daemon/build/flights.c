/*
 * Locks held by other daemons give no event when they are released, so one timer advances every
 * flight: at once when something changed here, often while a flight waits on another daemon, and
 * seldom while there are only compiles to watch over. With no flights it does not run.
 */
#include "daemon/build/flights.h"

#include "proto/io.h"

enum {
    LOCK_POLL_MS = 5,
    WATCH_POLL_MS = 250,
    /* A compile that no one waits for may finish within this time, for whoever asks next. */
    RIDERLESS_GRACE_US = 10 * 1000 * 1000,
    CHOICE_PATIENCE_US = 2 * 1000 * 1000,
};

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
        if (flight->state != FLIGHT_QUEUED || flight_waits_for_pch(flight))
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
            flight_has_waited_too_long(flight) && count_in_state(flights, FLIGHT_COMPILING) == 0;
        flight->slot = turns_take_slot(&flights->turns, contender, claim, is_stuck);
        if (flight->slot == NO_SLOT)
            return claim;
        flight->slot_user = contender;
        flight_use_slot(flight);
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
        flight_land(newest);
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
        flight_drop_rider(flight, stalled);
        stalled->landed(stalled, NULL, false);
    } else if (!stalled && !is_awaited &&
               (is_slot_wanted ||
                monotonic_us() - flight->riderless_since_us > RIDERLESS_GRACE_US)) {
        flight_land(flight);
    }
}

static void watch_check(struct flight *flight) {
    if (flight->state == FLIGHT_CHOOSING
            ? monotonic_us() - flight->state_since_us < CHOICE_PATIENCE_US
            : !visit_is_stalled(&flight->visit))
        return;
    first_rider(&flight->riders)->stalls++;
    flight_land(flight);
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
            flight_try_locking(flight);
        else if (flight->state == FLIGHT_COMPILING)
            watch_over(flight);
        else
            watch_check(flight);
    }
    uint64_t claim = fill_slots(flights);
    locks_set_claim(&flights->locks, claim);
    flights->is_slot_wanted = claim != NO_CLAIM;

    bool waits_on_others =
        count_in_state(flights, FLIGHT_LOCKING) > 0 ||
        (flights->is_slot_wanted &&
         count_in_state(flights, FLIGHT_COMPILING) + list_count(&flights->pch_slots.held) <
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
    if (!flight)
        flight = flight_new(flights, key, request, toolchain, contender);
    flight_add_rider(flight, rider, contender);
    return true;
}

void flight_leave(struct rider *rider) {
    if (rider->flight)
        flight_drop_rider(rider->flight, rider);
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
    pch_slots_init(&flights->pch_slots, &flights->turns, &flights->shelf, flights->timer);
    lane_init(&flights->result_lane);
    list_init(&flights->in_order);
}

void flights_stop(struct flights *flights) {
    for (struct list *item; (item = list_pop(&flights->in_order));)
        flight_land(CONTAINER_OF(item, struct flight, in_order));
    pch_shelf_stop(&flights->shelf);
    pch_slots_stop(&flights->pch_slots);
    map_clear(&flights->by_key, NULL);
    locks_close(&flights->locks);
    timer_free(flights->timer);
}
