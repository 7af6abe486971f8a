/*
 * Whose compile gets the next free slot: that of the user who has the fewest, and among those, of
 * the one who has waited longest since they last had one. Each daemon shows its best claim in the
 * lock file, so the order holds for all the daemons of a cache folder.
 */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/scheduler/lock_file.h"
#include "util/list.h"

/* A user who has compiles here, or waits for some. */
struct user_share {
    struct list node;
    uid_t user;
    size_t flights, waiters, slots;
    uint64_t since_ms;
    struct flight *next; /* for the caller, while it chooses */
};

struct fair_share {
    struct lock_file *lock_file;
    struct list user_shares;
    uint64_t deferred_to, deferred_since_us;
    uint64_t yielded_to;
};

void fair_share_init(struct fair_share *fair_share, struct lock_file *lock_file);

/* NULL if the user has nothing here. */
struct user_share *fair_share_find(const struct fair_share *fair_share, uid_t user);
/* Add a flight or a rider to it. Call user_share_settle after taking one away. */
struct user_share *fair_share_user_share(struct fair_share *fair_share, uid_t user);
void user_share_settle(struct user_share *user_share);

/* Of those with a `next`, the one whose turn it is, and its claim. Else NULL, and NO_CLAIM. */
struct user_share *fair_share_choose(struct fair_share *fair_share, uint64_t *claim);

/* A slot, or NO_SLOT if none is free or another daemon has a better claim. */
int fair_share_take_slot(struct fair_share *fair_share, struct user_share *user_share,
                         uint64_t claim, bool even_if_held);
void fair_share_leave_slot(struct fair_share *fair_share, struct user_share *user_share, int slot);

/*
 * A user who should give up a slot, or NULL: someone with at least two fewer has waited for a
 * while, here with `own_claim` or in another daemon. Each claim is yielded to once.
 */
struct user_share *fair_share_find_over_share_user(struct fair_share *fair_share,
                                                   uint64_t own_claim);
