/*
 * Fetches a compile's files from one of its flight's waiters, the header source.
 *
 * If the source leaves, the next waiter takes over, but only once it is verified: the manifest so
 * far must hold for that waiter too. So a manifest is always the view of a single client, and a
 * client is asked only for paths that its own files lead to.
 */
#pragma once

#include "daemon/scheduler/waiter.h"
#include "daemon/toolchain/compilation.h"

struct header_feed {
    struct list *waiters;
    struct compilation *compilation;
    /* No waiter can go on with the compile. It may free the feed, even from within a call below. */
    void (*on_no_source)(struct header_feed *feed);

    struct waiter *source; /* NULL from when it leaves until the compile needs a file */
    bool is_verified;
    uid_t verified_user;           /* the user of the latest source that was verified */
    struct buffer manifest_so_far; /* a copy, for a new source to check */
    struct span wanted;            /* empty unless the compile waits for a file */
    uint64_t asked_us;             /* when the source got the question that is open */
    uint64_t waited_us;            /* for this source's earlier answers, in all */
};

/* The first of the waiters, of whom there must be one, becomes the source. */
void header_feed_start(struct header_feed *feed, struct list *waiters,
                       struct compilation *compilation, void (*on_no_source)(struct header_feed *));
void header_feed_free(struct header_feed *feed);

/* Asks the source for the file, and gives the answer to the compilation. */
void header_feed_fetch(struct header_feed *feed, struct span path);

/* Call after taking a waiter out of the list. */
void header_feed_forget(struct header_feed *feed, const struct waiter *waiter);

/* Returns the source if its answers have taken too long in all, and otherwise NULL. */
struct waiter *header_feed_stalled_waiter(const struct header_feed *feed);
