/*
 * One flight's dealings with the remote. It looks for an entry before it queues, and claims the
 * fleet's lease only once it has a slot, so that a busy host holds up no idle one.
 *
 * Events come from the loop, and may end the visit.
 */
#pragma once

#include "daemon/build/rider.h"
#include "daemon/remote/remote.h"

struct visit;

struct visit_events {
    /* The owner gets a reference to an entry that holds for the first rider. */
    void (*found)(struct visit *visit, struct entry *entry);
    /* Nothing was found: go on. */
    void (*cleared)(struct visit *visit);
    /* Another host is compiling it. One of the other two follows later. */
    void (*blocked)(struct visit *visit);
};

/* A zeroed one has no remote, and is settled. */
struct visit {
    struct remote *remote;
    struct request *request;
    const struct list *riders;
    const struct visit_events *events;
    struct timer *timer;
    bool is_open; /* it is yet to be settled who compiles */

    struct query *query;
    enum query_kind asked;
    uint64_t asked_us, budget_us;        /* what is left of the time-out */
    uint64_t fetched_bytes, claiming_us; /* the remote's, when it asked */
    struct remote_answer answer;         /* the latest */
    bool has_name;
    uint64_t rejected;

    struct entry *candidate; /* that the first rider's view is checking */
    uint64_t checking_since_us;

    unsigned waits;
    uint64_t waiting_since_us, patience_us;
};

/* False if the remote is not to be asked. `patience_us` bounds all waits for other hosts. */
bool visit_start(struct visit *visit, struct remote *remote, struct request *request,
                 const struct list *riders, uint64_t patience_us,
                 const struct visit_events *events);

/* False if the flight may compile at once. */
bool visit_claim(struct visit *visit, unsigned slot_count);

/* Whether the first rider has left a check unanswered for too long. */
bool visit_is_stalled(const struct visit *visit);

/* Lets another host have the lease, and the compile goes on without. */
void visit_step_aside(struct visit *visit);

/* Uploads a module. After a failure, those who wait each find that out for themselves. */
void visit_share(struct visit *visit, struct entry *outcome);

/* Harmless the second time. */
void visit_end(struct visit *visit);
