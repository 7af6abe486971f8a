/*
 * One compile for all who ask for the same thing at the same time, in this daemon or in another on
 * the same cache folder. flights.c decides whose turn it is, and flight.c takes each one's steps.
 */
#pragma once

#include "daemon/build/flight.h"
#include "daemon/build/pch_slots.h"
#include "daemon/cache/memory.h"
#include "daemon/store/store.h"

struct flights_options {
    struct store *store;
    struct remote *remote; /* or NULL */
    struct memory_cache *memory;
    struct contents *contents;
    struct pch_settings pch;
    struct lane *file_lane;
    const char *cache_dir;
    unsigned jobs;
    unsigned user_compiles;
    unsigned timeout_s;
    uint64_t memory_limit;
};

struct flights {
    struct flights_options options;
    struct locks locks;
    struct turns turns;
    struct pch_shelf shelf;
    struct pch_slots pch_slots;
    struct lane result_lane;
    struct map by_key;
    struct list in_order; /* oldest first */
    struct timer *timer;
    bool is_slot_wanted;
    uint64_t compiles, links; /* that ran to an outcome, good or bad */
};

void flights_init(struct flights *flights, struct flights_options options);
/* Every rider must have left. */
void flights_stop(struct flights *flights);

/*
 * Riders share a flight if they have the same request and `variant`. Those whose headers are known
 * to differ pass different variants, and compile side by side. `landed` is called from the loop.
 * False if that would start more flights than one user may have.
 */
bool flight_join(struct flights *flights, struct rider *rider, struct request *request,
                 struct toolchain *toolchain, struct key variant);

size_t flights_started_by(const struct flights *flights, uid_t user);

/* Harmless for one that is not riding. */
void flight_leave(struct rider *rider);

static inline void flights_advance_soon(struct flights *flights) {
    timer_start(flights->timer, 0);
}
