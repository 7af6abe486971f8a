#include "daemon/server/statistics.h"

static const uint64_t bounds_us[LATENCY_BUCKETS] = {
    10,     30,     100,     300,     1000,     3000,     10000,     30000,
    100000, 300000, 1000000, 3000000, 10000000, 30000000, 100000000, 300000000};

void statistics_init(struct statistics *statistics) {
    *statistics = (struct statistics){0};
    list_init(&statistics->not_cached_reasons);
}

void statistics_free(struct statistics *statistics) {
    not_cached_clear(&statistics->not_cached_reasons);
}

void statistics_count_not_cached(struct statistics *statistics, uid_t user,
                                 const struct not_cached_message *message) {
    enum tool tool = tool_of(message->tool);
    if (tool < TOOLS)
        statistics->by_kind[COUNTED_AS_TOOL + (size_t)tool].not_cached++;
    not_cached_record(&statistics->not_cached_reasons, user, message);
}

void statistics_count(struct statistics *statistics, unsigned outcome, uint64_t took_us) {
    struct latencies *latencies = &statistics->by_outcome[outcome];
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS && took_us > bounds_us[bucket])
        bucket++;
    if (bucket < LATENCY_BUCKETS)
        latencies->buckets[bucket]++;
    latencies->count++;
    latencies->total_us += took_us;
}

static cJSON *describe_latencies(const struct latencies *latencies) {
    cJSON *object = cJSON_CreateObject();
    uint64_t so_far = 0;
    add_count(object, "count", latencies->count);
    cJSON_AddNumberToObject(object, "seconds", (double)latencies->total_us / 1e6);
    cJSON *within = cJSON_AddArrayToObject(object, "within");
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        cJSON_AddItemToArray(within, json_of_count(so_far += latencies->buckets[i]));
    return object;
}

/* Since release 0.1, the links have had a count of their own, apart from the compiles. */
static void add_kinds(const struct statistics *statistics, const uint64_t compiles[COUNTED_KINDS],
                      cJSON *status) {
    static const char *const names[COUNTED_KINDS] = {"nvrtc", "link",  "keyed",
                                                     "nvcc",  "ptxas", "host_compiler"};
    cJSON *kinds = cJSON_CreateObject();
    uint64_t total = 0;
    for (size_t kind = 0; kind < COUNTED_KINDS; kind++) {
        cJSON *object = cJSON_AddObjectToObject(kinds, names[kind]);
        add_count(object, "compiles", compiles[kind]);
        add_count(object, "hits", statistics->by_kind[kind].hits);
        add_count(object, "not_cached", statistics->by_kind[kind].not_cached);
        total += compiles[kind];
    }
    add_count(status, "compiles", total - compiles[COUNTED_AS_LINK]);
    add_count(status, "links", compiles[COUNTED_AS_LINK]);
    cJSON_AddItemToObject(status, "kinds", kinds);
}

void statistics_describe(const struct statistics *statistics,
                         const uint64_t compiles[COUNTED_KINDS], cJSON *status) {
    static const char *const names[OUTCOMES] = {"failed", "compiled", "joined",
                                                "memory", "disk",     "remote"};
    const struct latencies *by = statistics->by_outcome;
    uint64_t memory_hits = by[ORIGIN_MEMORY].count + statistics->repeats;
    uint64_t hits =
        by[ORIGIN_JOINED].count + memory_hits + by[ORIGIN_DISK].count + by[ORIGIN_REMOTE].count;
    uint64_t requests = hits + by[ORIGIN_COMPILED].count + by[OUTCOME_FAILED].count;
    add_kinds(statistics, compiles, status);
    add_count(status, "requests", requests);
    add_count(status, "failures", by[OUTCOME_FAILED].count + statistics->error_hits);
    add_count(status, "error_hits", statistics->error_hits);
    add_count(status, "hits", hits);
    add_count(status, "memory_hits", memory_hits);
    add_count(status, "repeat_hits", statistics->repeats);
    add_count(status, "disk_hits", by[ORIGIN_DISK].count);
    add_count(status, "remote_hits", by[ORIGIN_REMOTE].count);
    add_count(status, "joined_hits", by[ORIGIN_JOINED].count);
    cJSON_AddNumberToObject(status, "hit_rate", requests ? (double)hits / (double)requests : 0);
    add_seconds(status, "saved_seconds", statistics->saved_us);

    cJSON *bounds = cJSON_AddArrayToObject(status, "latency_bounds");
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        cJSON_AddItemToArray(bounds, cJSON_CreateNumber((double)bounds_us[i] / 1e6));
    cJSON *latency = cJSON_AddObjectToObject(status, "latency");
    for (size_t outcome = 0; outcome < OUTCOMES; outcome++)
        cJSON_AddItemToObject(latency, names[outcome], describe_latencies(&by[outcome]));
}
