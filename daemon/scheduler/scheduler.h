/*
 * Decides when flights (flight.h) go on, and stops a flight that holds others up for nothing.
 *
 * A slot is the right to run one compile. All the daemons of a cache folder share --jobs slots, and
 * fair_share.h says which user gets the next. A lock that another daemon releases gives no event,
 * so a timer drives the scheduler: at once when something has changed here, often while a flight
 * waits for another daemon, and seldom while there are only running compiles to watch.
 */
#pragma once

#include "daemon/scheduler/flight.h"

struct scheduler {
    struct flight_table flights;
    bool is_slot_wanted; /* the last tick left a flight queued for lack of a slot */
};

void scheduler_init(struct scheduler *scheduler, struct scheduler_options options);
/* Every waiter must have left its flight. */
void scheduler_stop(struct scheduler *scheduler);

/* Counts the flights that this user has started and that have not finished. */
size_t scheduler_started_by(const struct scheduler *scheduler, uid_t user);

/* Whether the holder of a lease has sent a result, and waits to hear that it is stored. */
bool scheduler_has_unstored_result(const struct scheduler *scheduler);
