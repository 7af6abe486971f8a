/*
 * A watchdog that tells a busy daemon from one that is stopped or hung. After a period without a
 * frame it sends a ping, which a working daemon answers at once, however long its compiles take.
 *
 * Each period starts when the client notices that the last has ended. So a client that was itself
 * stopped or suspended does not blame the daemon for that time.
 */
#pragma once

#include "client/lib/client.h"

struct silence {
    kcache_client *client;
    uint64_t period_ends;
    unsigned periods; /* that have ended since the daemon's last frame */
};

struct silence silence_begin(kcache_client *client);
void silence_note_life(struct silence *watchdog);

/* Call it once `period_ends` has passed. May queue a ping. Returns -ETIME to give up. */
int silence_end_period(struct silence *watchdog, struct channel *daemon);

kcache_error *silence_error(const kcache_client *client);
