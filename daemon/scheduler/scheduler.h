/*
 * One compile for all who ask for the same thing at the same time, in this daemon or in another on
 * the same cache folder. flights.c decides whose turn it is, and flight.c takes each one's steps.
 */
#pragma once

#include "daemon/cache/memory_cache.h"
#include "daemon/scheduler/flight.h"
#include "daemon/scheduler/pch_slots.h"
#include "daemon/store/store.h"

struct scheduler_options {
    struct store *store;
    struct remote *remote; /* or NULL */
    struct memory_cache *memory;
    struct file_cache *files;
    struct pch_settings pch;
    struct work_queue *file_work_queue;
    const char *cache_dir;
    unsigned jobs;
    unsigned user_compiles;
    unsigned timeout_s;
    uint64_t memory_limit;
};

struct scheduler {
    struct scheduler_options options;
    struct lock_file lock_file;
    struct fair_share fair_share;
    struct pch_cache pch_cache;
    struct pch_slots pch_slots;
    struct work_queue result_work_queue;
    struct map by_key;
    struct list in_order; /* oldest first */
    struct timer *timer;
    bool is_slot_wanted;
    uint64_t compiles, links; /* that ran to an outcome, good or bad */
};

void scheduler_init(struct scheduler *scheduler, struct scheduler_options options);
/* Every rider must have left. */
void scheduler_stop(struct scheduler *scheduler);

/*
 * Riders share a flight if they have the same request and `variant`. Those whose headers are known
 * to differ pass different variants, and compile side by side. `landed` is called from the loop.
 * False if that would start more flights than one user may have.
 */
bool flight_join(struct scheduler *scheduler, struct waiter *waiter, struct request *request,
                 struct toolchain *toolchain, struct key variant);

size_t scheduler_started_by(const struct scheduler *scheduler, uid_t user);

/* Harmless for one that is not riding. */
void flight_leave(struct waiter *waiter);

static inline void scheduler_advance_soon(struct scheduler *scheduler) {
    timer_start(scheduler->timer, 0);
}
