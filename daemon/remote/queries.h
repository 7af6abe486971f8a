/*
 * Questions to the server, and the leases by which one host of a fleet compiles. All that are
 * waiting go together, in one round trip.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/base/work_queue.h"
#include "daemon/cache/entry.h"
#include "daemon/remote/redis.h"
#include "daemon/request/request.h"

/* A request has as many entries, for different headers, and the oldest makes room. */
enum { MOST_REMOTE_ENTRIES = 16 };

struct lease_token {
    char text[33];
};

struct queries {
    struct remote *remote;
    struct redis redis;
    struct work_queue work_queue;
    struct task task;
    struct list urgent, waiting, in_round; /* a slot or a lease depends on the first */
    size_t round_size;
    bool has_round_failed;
    atomic_bool is_at_own_work; /* hashing or decrypting, for which the server is not to blame */
    struct list leases;
    struct timer *timer, *renewal_timer;
};

void queries_init(struct queries *queries, struct remote *remote);
/* Every query must have been cancelled, and every lease released. */
void queries_stop(struct queries *queries);
bool queries_are_busy(const struct queries *queries);
void queries_probe(struct queries *queries);

enum query_kind {
    QUERY_LOOK,  /* for the entries and the lease's holder */
    QUERY_CLAIM, /* the same, after a try for the lease */
    QUERY_PEEK,  /* for the holder alone */
    /* These are queries.c's own. */
    QUERY_RENEW,
    QUERY_RELEASE,
    QUERY_PROBE,
};

struct remote_answer {
    bool has_failed;
    struct entries entries; /* for the request, and not yet checked; the rest is released */
    struct digest name;     /* for the next query about this request */
    enum {
        LEASE_IS_FREE,
        LEASE_IS_OURS,   /* take `lease`, or it is released */
        LEASE_IS_THEIRS, /* `holder` tells one from the next */
        LEASE_IS_WAIVED, /* waiting would bring nothing */
    } lease_state;
    struct lease *lease;
    struct lease_token holder;
    uint64_t rejected;
};

typedef void (*query_done)(void *owner, struct remote_answer *answer);

/* `name` is NULL the first time. `done` comes from the loop, unless it is cancelled first. */
struct query *query_start(struct queries *queries, enum query_kind kind, struct request *request,
                          const struct digest *name, query_done done, void *owner);
/* Takes NULL. */
void query_cancel(struct query *query);

/* Ends its renewal. With `waives`, those who wait all compile, and not one after another. Takes
 * NULL. */
void lease_release(struct lease *lease, bool waives);
