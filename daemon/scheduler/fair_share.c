#include "daemon/scheduler/fair_share.h"

#include "util/io.h"

enum {
    /* A daemon that leaves a free slot untaken this long is stopped, or has fewer --jobs. */
    DEFERENCE_US = 100 * 1000,
    /* Most compiles end sooner by themselves. */
    YIELD_AFTER_MS = 2000,
};

static uint64_t now_ms(void) {
    return monotonic_us() / 1000 & CLAIM_TIME_MASK;
}

void fair_share_init(struct fair_share *fair_share, struct lock_file *lock_file) {
    *fair_share = (struct fair_share){
        .lock_file = lock_file, .deferred_to = NO_CLAIM, .yielded_to = NO_CLAIM};
    list_init(&fair_share->user_shares);
}

#define USER_SHARE_OF(item) CONTAINER_OF(item, struct user_share, node)

struct user_share *fair_share_find(const struct fair_share *fair_share, uid_t user) {
    list_for_each (item, &fair_share->user_shares) {
        if (USER_SHARE_OF(item)->user == user)
            return USER_SHARE_OF(item);
    }
    return NULL;
}

struct user_share *fair_share_user_share(struct fair_share *fair_share, uid_t user) {
    struct user_share *user_share = fair_share_find(fair_share, user);
    if (user_share)
        return user_share;
    user_share = must_alloc(sizeof *user_share);
    *user_share = (struct user_share){.user = user, .since_ms = now_ms()};
    list_append(&fair_share->user_shares, &user_share->node);
    return user_share;
}

void user_share_settle(struct user_share *user_share) {
    if (user_share->flights + user_share->waiters + user_share->slots > 0)
        return;
    list_remove(&user_share->node);
    free(user_share);
}

static uint64_t slots_of(const struct fair_share *fair_share, const struct user_share *user_share) {
    return user_share->slots +
           lock_file_count_slots_elsewhere(fair_share->lock_file, user_share->user);
}

struct user_share *fair_share_choose(struct fair_share *fair_share, uint64_t *claim) {
    struct user_share *best = NULL;
    *claim = NO_CLAIM;
    list_for_each (item, &fair_share->user_shares) {
        struct user_share *user_share = USER_SHARE_OF(item);
        uint64_t own = user_share->next ? slots_of(fair_share, user_share) << CLAIM_TIME_BITS |
                                              user_share->since_ms
                                        : NO_CLAIM;
        if (own < *claim) {
            *claim = own;
            best = user_share;
        }
    }
    return best;
}

static bool must_defer(struct fair_share *fair_share, uint64_t claim) {
    uint64_t better = lock_file_best_claim_elsewhere(fair_share->lock_file, claim);
    if (better != fair_share->deferred_to)
        fair_share->deferred_since_us = monotonic_us();
    fair_share->deferred_to = better;
    return better != NO_CLAIM && monotonic_us() - fair_share->deferred_since_us < DEFERENCE_US;
}

/* To the end of the list too, which is what decides within one millisecond. */
static void send_to_the_back(struct fair_share *fair_share, struct user_share *user_share) {
    user_share->since_ms = now_ms();
    list_remove(&user_share->node);
    list_append(&fair_share->user_shares, &user_share->node);
}

int fair_share_take_slot(struct fair_share *fair_share, struct user_share *user_share,
                         uint64_t claim, bool even_if_held) {
    int slot = lock_file_take_slot(fair_share->lock_file, user_share->user, even_if_held);
    if (slot == NO_SLOT) {
        if (monotonic_us() - fair_share->deferred_since_us < DEFERENCE_US)
            fair_share->deferred_to = NO_CLAIM;
        return NO_SLOT;
    }
    if (must_defer(fair_share, claim)) {
        lock_file_leave_slot(fair_share->lock_file, user_share->user, slot);
        return NO_SLOT;
    }
    user_share->slots++;
    send_to_the_back(fair_share, user_share);
    return slot;
}

void fair_share_leave_slot(struct fair_share *fair_share, struct user_share *user_share, int slot) {
    lock_file_leave_slot(fair_share->lock_file, user_share->user, slot);
    user_share->slots--;
    send_to_the_back(fair_share, user_share);
    user_share_settle(user_share);
}

struct user_share *fair_share_find_over_share_user(struct fair_share *fair_share,
                                                   uint64_t own_claim) {
    uint64_t elsewhere = lock_file_best_claim_elsewhere(fair_share->lock_file, own_claim);
    uint64_t claim = elsewhere == NO_CLAIM ? own_claim : elsewhere,
             most = (claim >> CLAIM_TIME_BITS) + 1;
    struct user_share *over_share_user = NULL;
    if (claim == NO_CLAIM || claim == fair_share->yielded_to ||
        now_ms() < (claim & CLAIM_TIME_MASK) + YIELD_AFTER_MS)
        return NULL;
    list_for_each (item, &fair_share->user_shares) {
        uint64_t slots =
            USER_SHARE_OF(item)->slots > 0 ? slots_of(fair_share, USER_SHARE_OF(item)) : 0;
        if (slots > most) {
            most = slots;
            over_share_user = USER_SHARE_OF(item);
        }
    }
    fair_share->yielded_to = over_share_user ? claim : fair_share->yielded_to;
    return over_share_user;
}
