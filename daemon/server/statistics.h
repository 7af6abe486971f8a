/* Compile requests since the daemon started: how they ended, and how long they took. */
#pragma once

#include "daemon/server/json.h"
#include "proto/messages.h"

/* In place of an origin. */
enum { OUTCOME_FAILED = 0, OUTCOMES = ORIGIN_REMOTE + 1 };

enum { LATENCY_BUCKETS = 16 };

struct statistics {
    struct latencies {
        uint64_t count, total_us;
        uint64_t buckets[LATENCY_BUCKETS]; /* what took longer than all is in none */
    } by_outcome[OUTCOMES];
    uint64_t repeats;    /* hits that clients have served by themselves */
    uint64_t error_hits; /* compile errors served from the cache, counted under their origins */
    uint64_t saved_us;
};

void statistics_count(struct statistics *statistics, unsigned outcome, uint64_t took_us);
void statistics_describe(const struct statistics *statistics, cJSON *status);
