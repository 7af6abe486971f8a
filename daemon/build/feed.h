/*
 * Gets a compile its files from one of the riders, the feeder. When that one leaves or stalls the
 * next takes over, once it has shown that it sees what the compile has read so far. So a manifest
 * is always one client's view, and a rider is asked only for paths that its own files lead to.
 */
#pragma once

#include "daemon/build/compilation.h"
#include "daemon/build/rider.h"

struct feed {
    struct list *riders;
    struct compilation *compilation;
    /* No rider can go on with this compile. It may be called from any function below. */
    void (*starved)(struct feed *feed);

    struct rider *feeder; /* or one that is proving itself */
    bool is_proven;
    uid_t last_proven_user;
    struct buffer proof; /* the manifest that is being checked */
    struct span wanted;  /* empty unless the compile waits for a file */
    uint64_t asked_us;
    uint64_t waited_us; /* for this feeder's earlier answers */
};

/* There must be a rider. */
void feed_start(struct feed *feed, struct list *riders, struct compilation *compilation,
                void (*starved)(struct feed *));
void feed_free(struct feed *feed);

void feed_want(struct feed *feed, struct span path);

/* Call after taking a rider out of the list. */
void feed_forget(struct feed *feed, const struct rider *rider);

/* The feeder, if it has kept the compile waiting too long in all. Each stall doubles its allowance.
 */
struct rider *feed_stalled_rider(const struct feed *feed);
