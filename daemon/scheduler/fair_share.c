#include "daemon/scheduler/fair_share.h"

#include <assert.h>

#include "util/io.h"

enum {
    /* A daemon that leaves a free slot untaken for this long is stopped, or has fewer --jobs. */
    LONGEST_DEFERRAL_US = 100 * 1000,
    /* Most compiles end by themselves sooner than this. */
    PREEMPT_AFTER_MS = 2000,
};

#define SHARE_OF(item) CONTAINER_OF(item, struct user_share, node)

static uint64_t now_ms(void) {
    return monotonic_us() / 1000 & RANK_TIME_MASK;
}

void fair_share_init(struct fair_share *fair_share, struct lock_file *lock_file) {
    *fair_share = (struct fair_share){lock_file, .deferred_to = NO_RANK, .preempted_for = NO_RANK};
    list_init(&fair_share->users);
}

struct user_share *fair_share_find(const struct fair_share *fair_share, uid_t user) {
    list_for_each (item, &fair_share->users) {
        if (SHARE_OF(item)->user == user)
            return SHARE_OF(item);
    }
    return NULL;
}

struct user_share *fair_share_find_or_add(struct fair_share *fair_share, uid_t user) {
    struct user_share *share = fair_share_find(fair_share, user);
    if (share)
        return share;
    share = must_alloc(sizeof *share);
    *share = (struct user_share){.user = user, .since_ms = now_ms()};
    list_append(&fair_share->users, &share->node);
    return share;
}

void user_share_count_down(struct user_share *share, size_t *count) {
    assert(*count > 0);
    --*count;
    if (share->flights + share->waiters + share->slots > 0)
        return;
    list_remove(&share->node);
    free(share);
}

static uint64_t slots_of(const struct fair_share *fair_share, const struct user_share *share) {
    return share->slots + lock_file_count_slots_elsewhere(fair_share->lock_file, share->user);
}

struct user_share *fair_share_next_user(struct fair_share *fair_share, uint64_t *rank) {
    struct user_share *best = NULL;
    *rank = NO_RANK;
    list_for_each (item, &fair_share->users) {
        struct user_share *share = SHARE_OF(item);
        if (!share->next_flight)
            continue;
        uint64_t own = slots_of(fair_share, share) << RANK_TIME_BITS | share->since_ms;
        if (own < *rank) {
            *rank = own;
            best = share;
        }
    }
    return best;
}

/* Whether to leave a free slot, for a short while, to another daemon that has a better rank. */
static bool must_defer(struct fair_share *fair_share, uint64_t rank) {
    uint64_t better = lock_file_best_rank_elsewhere(fair_share->lock_file, rank);
    if (better != fair_share->deferred_to)
        fair_share->deferred_since_us = monotonic_us();
    fair_share->deferred_to = better;
    return better != NO_RANK &&
           monotonic_us() - fair_share->deferred_since_us < LONGEST_DEFERRAL_US;
}

/* The order of the list decides between users whose times fall in the same millisecond. */
static void move_to_back(struct fair_share *fair_share, struct user_share *share) {
    share->since_ms = now_ms();
    list_remove(&share->node);
    list_append(&fair_share->users, &share->node);
}

struct slot *fair_share_take_slot(struct fair_share *fair_share, struct user_share *share,
                                  uint64_t rank, bool even_if_held) {
    int number = lock_file_take_slot(fair_share->lock_file, share->user, even_if_held);
    if (number == NO_SLOT) {
        /* The other daemon has taken the slot in time, so the next deferral starts afresh. */
        if (monotonic_us() - fair_share->deferred_since_us < LONGEST_DEFERRAL_US)
            fair_share->deferred_to = NO_RANK;
        return NULL;
    }
    if (must_defer(fair_share, rank)) {
        lock_file_release_slot(fair_share->lock_file, share->user, number);
        return NULL;
    }
    share->slots++;
    move_to_back(fair_share, share);
    struct slot *slot = must_alloc(sizeof *slot);
    *slot = (struct slot){fair_share, share, number};
    return slot;
}

void fair_share_release_slot(struct slot *slot) {
    lock_file_release_slot(slot->fair_share->lock_file, slot->holder->user, slot->number);
    move_to_back(slot->fair_share, slot->holder);
    user_share_count_down(slot->holder, &slot->holder->slots);
    free(slot);
}

struct user_share *fair_share_user_to_preempt(struct fair_share *fair_share, uint64_t own_rank) {
    uint64_t elsewhere = lock_file_best_rank_elsewhere(fair_share->lock_file, own_rank);
    uint64_t rank = elsewhere == NO_RANK ? own_rank : elsewhere;
    if (rank == NO_RANK || rank == fair_share->preempted_for ||
        now_ms() < (rank & RANK_TIME_MASK) + PREEMPT_AFTER_MS)
        return NULL;
    struct user_share *largest = NULL;
    uint64_t most_slots = (rank >> RANK_TIME_BITS) + 1;
    list_for_each (item, &fair_share->users) {
        uint64_t slots = SHARE_OF(item)->slots > 0 ? slots_of(fair_share, SHARE_OF(item)) : 0;
        if (slots > most_slots) {
            most_slots = slots;
            largest = SHARE_OF(item);
            fair_share->preempted_for = rank;
        }
    }
    return largest;
}
