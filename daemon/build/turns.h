/*
 * Whose compile gets the next free slot: that of the user who has the fewest, and among those, of
 * the one who has waited longest since they last had one. Each daemon shows its best claim in the
 * lock file, so the order holds for all the daemons of a cache folder.
 */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/build/locks.h"
#include "proto/list.h"

/* A user who has compiles here, or waits for some. */
struct contender {
    struct list node;
    uid_t user;
    size_t flights, riders, slots;
    uint64_t since_ms;
    struct flight *next; /* for the caller, while it chooses */
};

struct turns {
    struct locks *locks;
    struct list contenders;
    uint64_t deferred_to, deferred_since_us;
    uint64_t yielded_to;
};

void turns_init(struct turns *turns, struct locks *locks);

/* NULL if the user has nothing here. */
struct contender *turns_find(const struct turns *turns, uid_t user);
/* Add a flight or a rider to it. Call contender_settle after taking one away. */
struct contender *turns_contender(struct turns *turns, uid_t user);
void contender_settle(struct contender *contender);

/* Of those with a `next`, the one whose turn it is, and its claim. Else NULL, and NO_CLAIM. */
struct contender *turns_choose(struct turns *turns, uint64_t *claim);

/* A slot, or NO_SLOT if none is free or another daemon has a better claim. */
int turns_take_slot(struct turns *turns, struct contender *contender, uint64_t claim,
                    bool even_if_held);
void turns_leave_slot(struct turns *turns, struct contender *contender, int slot);

/*
 * A user who should give up a slot, or NULL: someone with at least two fewer has waited for a
 * while, here with `own_claim` or in another daemon. Each claim is yielded to once.
 */
struct contender *turns_find_usurper(struct turns *turns, uint64_t own_claim);
