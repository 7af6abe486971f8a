/*
 * One flight's use of the remote tier, which the hosts of a fleet share.
 *
 * The fleet lock is a key on the remote's server that says which host is compiling a request. A
 * lookup first only looks for an entry and for the lock's holder. It claims the lock later, once
 * the flight has a slot, so that a busy host holds up no idle one. While another host has the lock,
 * the lookup polls until the holder changes, and then looks again. Any failure counts as a miss.
 */
#pragma once

#include "daemon/remote/download.h"
#include "daemon/scheduler/waiter.h"
#include "daemon/verify/candidate_search.h"

/* A zeroed lookup has no remote, and is not open. */
struct remote_lookup {
    struct remote *remote;
    struct request *request;
    const struct list *waiters;
    const struct remote_lookup_events *events;
    struct timer *timer; /* the time-out of the query, or the pause before the next poll */
    bool is_open;        /* it is not yet decided whether this host compiles */

    struct remote_query *query; /* under way, or NULL */
    enum remote_query_kind asked;
    uint64_t asked_us;
    uint64_t budget_us; /* what is left of the time-out, for a look and its claim */
    uint64_t fetched_bytes, claiming_us; /* earlier values of the remote's counters */
    struct remote_answer answer;         /* the latest */
    bool has_name;                       /* `answer.name` is set */
    uint64_t rejected;                   /* values that this lookup has counted as not authentic */

    struct candidate_search search;
    struct entry *candidate; /* that the first waiter is checking, or NULL */
    uint64_t checking_since_us;
    struct download *download; /* of the candidate's outputs, once it holds; or NULL */

    unsigned waits; /* for other hosts */
    uint64_t waiting_since_us, longest_wait_us;
};

/* These come from the loop, and may end the lookup. */
struct remote_lookup_events {
    /* The owner gets a reference to an entry that holds for the first waiter. */
    void (*on_hit)(struct remote_lookup *lookup, struct entry *entry);
    /* There is no such entry, and no other host to wait for. */
    void (*on_miss)(struct remote_lookup *lookup);
    /* Another host has the fleet lock. Another event follows later. */
    void (*on_locked)(struct remote_lookup *lookup);
};

/* False if the remote is not to be asked. `longest_wait_us` bounds all waits for other hosts. */
bool remote_lookup_start(struct remote_lookup *lookup, struct remote *remote,
                         struct request *request, const struct list *waiters,
                         uint64_t longest_wait_us, const struct remote_lookup_events *events);

/* Asks for the fleet lock, and an event follows. False if the flight may compile at once. */
bool remote_lookup_claim(struct remote_lookup *lookup, unsigned slot_count);

/* Whether the first waiter has taken too long to check a candidate. */
bool remote_lookup_is_stalled(const struct remote_lookup *lookup);

/* Lets another host have the fleet lock, though the compile here goes on. */
void remote_lookup_release_lock(struct remote_lookup *lookup);

/* Releases the fleet lock, and tells the waiting hosts that no entry will come. */
void remote_lookup_waive(struct remote_lookup *lookup);

/* Uploads the outcome if it is a module, and releases the fleet lock. If the compile has failed,
 * the waiting hosts then all compile at once, and not one after another. */
void remote_lookup_publish(struct remote_lookup *lookup, struct entry *outcome);

/* Leaves the lookup zeroed, so a second call does nothing. */
void remote_lookup_end(struct remote_lookup *lookup);
