/*
 * A watchdog that tells a busy daemon from one that is stopped or hung. After a period without a
 * frame it sends a ping, which a working daemon answers at once, however long its compiles take.
 *
 * Each period starts when the client notices that the last has ended. So a client that was itself
 * stopped or suspended does not blame the daemon for that time.
 */
#pragma once

#include "client/lib/client.h"

struct watchdog {
    kcache_client *client;
    uint64_t period_ends;
    unsigned periods; /* that have ended since the daemon's last frame */
};

struct watchdog watchdog_begin(kcache_client *client);
void watchdog_reset(struct watchdog *watchdog);

/* Call it once `period_ends` has passed. May queue a ping. Returns -ETIME to give up. */
int watchdog_end_period(struct watchdog *watchdog, struct channel *daemon);

kcache_error *watchdog_error(const kcache_client *client);
