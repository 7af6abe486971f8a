/*
 * One flight's dealings with the remote. It looks for an entry before it queues, and claims the
 * fleet's lease only once it has a slot, so that a busy host holds up no idle one.
 *
 * Events come from the loop, and may end the visit.
 */
#pragma once

#include "daemon/remote/remote.h"
#include "daemon/scheduler/waiter.h"
#include "daemon/verify/candidate_search.h"

struct remote_lookup;

struct remote_lookup_events {
    /* The owner gets a reference to an entry that holds for the first rider. */
    void (*found)(struct remote_lookup *lookup, struct entry *entry);
    /* Nothing was found: go on. */
    void (*cleared)(struct remote_lookup *lookup);
    /* Another host is compiling it. One of the other two follows later. */
    void (*blocked)(struct remote_lookup *lookup);
};

/* A zeroed one has no remote, and is settled. */
struct remote_lookup {
    struct remote *remote;
    struct request *request;
    const struct list *waiters;
    const struct remote_lookup_events *events;
    struct timer *timer;
    bool is_open; /* it is yet to be settled who compiles */

    struct remote_query *query;
    enum remote_query_kind asked;
    uint64_t asked_us, budget_us;        /* what is left of the time-out */
    uint64_t fetched_bytes, claiming_us; /* the remote's, when it asked */
    struct remote_answer answer;         /* the latest */
    bool has_name;
    uint64_t rejected;

    struct candidate_search search;
    struct entry *candidate; /* that the first rider's view is checking */
    uint64_t checking_since_us;

    unsigned waits;
    uint64_t waiting_since_us, patience_us;
};

/* False if the remote is not to be asked. `patience_us` bounds all waits for other hosts. */
bool remote_lookup_start(struct remote_lookup *lookup, struct remote *remote,
                         struct request *request, const struct list *waiters, uint64_t patience_us,
                         const struct remote_lookup_events *events);

/* False if the flight may compile at once. */
bool remote_lookup_claim(struct remote_lookup *lookup, unsigned slot_count);

/* Whether the first rider has left a check unanswered for too long. */
bool remote_lookup_is_stalled(const struct remote_lookup *lookup);

/* Lets another host have the lease, and the compile goes on without. */
void remote_lookup_step_aside(struct remote_lookup *lookup);

/* Uploads a module. After a failure, those who wait each find that out for themselves. */
void remote_lookup_share(struct remote_lookup *lookup, struct entry *outcome);

/* Harmless the second time. */
void remote_lookup_end(struct remote_lookup *lookup);
