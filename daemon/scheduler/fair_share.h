/*
 * Shares the compile slots among users. The next free slot goes to the user who holds the fewest,
 * and among equals to the user who has gone longest without taking or releasing a slot. That order
 * is a user's rank. Each daemon publishes its best rank in the lock file, so the order holds across
 * all the daemons of a cache folder.
 */
#pragma once

#include "daemon/scheduler/lock_file.h"
#include "util/alloc.h"
#include "util/list.h"

/* What one user has in this daemon. It exists for as long as any of its counts is not zero. */
struct user_share {
    struct list node;
    uid_t user;
    size_t flights, waiters, slots;
    uint64_t since_ms;          /* the time in the user's rank */
    struct flight *next_flight; /* the scheduler sets it: what the user would run next, or NULL */
};

struct slot {
    struct fair_share *fair_share;
    struct user_share *holder;
    int number;
};

struct fair_share {
    struct lock_file *lock_file;
    struct list users;
    uint64_t deferred_to, deferred_since_us; /* another daemon's rank, for which a slot is left */
    uint64_t preempted_for;                  /* the latest rank for which a compile was stopped */
};

void fair_share_init(struct fair_share *fair_share, struct lock_file *lock_file);

/* NULL if the user has nothing in this daemon. */
struct user_share *fair_share_find(const struct fair_share *fair_share, uid_t user);
/* The caller must raise one of the counts of a new share. */
struct user_share *fair_share_find_or_add(struct fair_share *fair_share, uid_t user);
/* Lowers `count`, which is one of the share's, and frees the share if nothing is left in it. */
void user_share_count_down(struct user_share *share, size_t *count);

/* Returns the user with the best rank of those with a `next_flight`; or NULL, and NO_RANK. */
struct user_share *fair_share_next_user(struct fair_share *fair_share, uint64_t *rank);

/* NULL if no slot is free or another daemon has a better rank. See lock_file_take_slot too. */
struct slot *fair_share_take_slot(struct fair_share *fair_share, struct user_share *share,
                                  uint64_t rank, bool even_if_held);
void fair_share_release_slot(struct slot *slot);

/*
 * Returns a user who should give up a slot, or NULL. That is so when a user with at least two slots
 * fewer has waited for a while, here with `own_rank` or in another daemon, but only once a rank.
 */
struct user_share *fair_share_user_to_preempt(struct fair_share *fair_share, uint64_t own_rank);
