#pragma once

#include "daemon/cache/entry.h"
#include "daemon/verify/file_view.h"

/* A request that waits for a compile, and can be asked for its client's files. */
struct waiter {
    struct list node;
    struct flight *flight; /* NULL unless it is riding */
    struct file_view *view;
    uid_t user;
    struct user_share *user_share;  /* while it is riding */
    const struct buffer *tried_ids; /* the entries that it has checked */
    unsigned stalls, leases;
    bool lends_for_pchs;
    bool was_fetched_for; /* the outcome that it `fed` came from the remote */

    /*
     * The ride is over, and the view may be in the middle of something. If `outcome` is NULL, look
     * in the cache again. Otherwise it is borrowed, and holds for the rider only if that `fed` it.
     */
    void (*on_finished)(struct waiter *waiter, struct entry *outcome, bool fed);

    /* Its client is to start a worker on this socket, which is borrowed. */
    void (*leased)(struct waiter *waiter, int socket, bool is_for_pch);
};

/* Of a list that is not empty. */
static inline struct waiter *first_waiter(const struct list *waiters) {
    return CONTAINER_OF(waiters->next, struct waiter, node);
}
