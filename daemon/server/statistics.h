/* Compile requests since the daemon started: how they ended, and how long they took. */
#pragma once

#include "daemon/server/json.h"
#include "proto/messages.h"

/* A request's outcome is the enum origin of its reply, or OUTCOME_FAILED. */
enum { OUTCOME_FAILED = 0, OUTCOMES = ORIGIN_REMOTE + 1 };

enum { LATENCY_BUCKETS = 16 };

struct statistics {
    struct latencies {
        uint64_t count, total_us;
        uint64_t buckets[LATENCY_BUCKETS]; /* a request beyond the last bound is in no bucket */
    } by_outcome[OUTCOMES];
    uint64_t repeats;    /* hits that clients have served by themselves */
    uint64_t error_hits; /* cached compile errors that were served; by_outcome has them too */
    uint64_t saved_us;   /* the compile time of all hits together */
};

void statistics_count(struct statistics *statistics, unsigned outcome, uint64_t took_us);
/* Adds the counts and the latency histograms to the status report. */
void statistics_describe(const struct statistics *statistics, cJSON *status);
