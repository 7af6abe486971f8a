/*
 * Gets a compile its files from one of the riders, the feeder. When that one leaves or stalls the
 * next takes over, once it has shown that it sees what the compile has read so far. So a manifest
 * is always one client's view, and a rider is asked only for paths that its own files lead to.
 */
#pragma once

#include "daemon/scheduler/waiter.h"
#include "daemon/toolchain/compilation.h"

struct header_feed {
    struct list *waiters;
    struct compilation *compilation;
    /* No rider can go on with this compile. It may be called from any function below. */
    void (*on_no_source)(struct header_feed *feed);

    struct waiter *header_source; /* or one that is proving itself */
    bool is_proven;
    uid_t last_proven_user;
    struct buffer manifest_so_far; /* the manifest that is being checked */
    struct span wanted;            /* empty unless the compile waits for a file */
    uint64_t asked_us;
    uint64_t waited_us; /* for this feeder's earlier answers */
};

/* There must be a rider. */
void header_feed_start(struct header_feed *feed, struct list *waiters,
                       struct compilation *compilation, void (*on_no_source)(struct header_feed *));
void header_feed_free(struct header_feed *feed);

void header_feed_want(struct header_feed *feed, struct span path);

/* Call after taking a rider out of the list. */
void header_feed_forget(struct header_feed *feed, const struct waiter *waiter);

/* The feeder, if it has kept the compile waiting too long in all. Each stall doubles its allowance.
 */
struct waiter *header_feed_stalled_waiter(const struct header_feed *feed);
