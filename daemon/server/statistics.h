/* Compile requests since the daemon started: how they ended, and how long they took. */
#pragma once

#include "daemon/request/kind.h"
#include "daemon/server/not_cached.h"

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
    struct {
        uint64_t hits, not_cached;
    } by_kind[COUNTED_KINDS];
    struct list not_cached_reasons;
};

void statistics_init(struct statistics *statistics);
void statistics_free(struct statistics *statistics);

void statistics_count_not_cached(struct statistics *statistics, uid_t user,
                                 const struct not_cached_message *message);
void statistics_count(struct statistics *statistics, unsigned outcome, uint64_t took_us);
/* Adds the counts and the latency histograms to the status report. The scheduler counts `compiles`.
 */
void statistics_describe(const struct statistics *statistics,
                         const uint64_t compiles[COUNTED_KINDS], cJSON *status);
