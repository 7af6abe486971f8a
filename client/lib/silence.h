/*
 * Tells a daemon that is busy from one that is stopped or hung. A working daemon answers a ping at
 * once, however long its compiles take.
 *
 * Silence is counted in periods that each begin when the last one was noticed to have ended. So a
 * client that was itself stopped or suspended does not blame the daemon for that time.
 */
#pragma once

#include "client/lib/client.h"

struct silence {
    kcache_client *client;
    uint64_t period_ends;
    unsigned periods; /* that have ended since the last sign of life */
};

struct silence silence_begin(kcache_client *client);
void silence_note_life(struct silence *silence);

/* Call it once `period_ends` has passed. It queues a ping. -ETIME if the daemon counts as silent.
 */
int silence_end_period(struct silence *silence, struct channel *daemon);

kcache_error *silence_error(const kcache_client *client);
