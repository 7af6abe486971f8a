#include "daemon/build/turns.h"

#include "proto/io.h"

enum {
    /* A daemon that leaves a free slot untaken this long is stopped, or has fewer --jobs. */
    DEFERENCE_US = 100 * 1000,
    /* Most compiles end sooner by themselves. */
    YIELD_AFTER_MS = 2000,
};

static uint64_t now_ms(void) {
    return monotonic_us() / 1000 & CLAIM_TIME_MASK;
}

void turns_init(struct turns *turns, struct locks *locks) {
    *turns = (struct turns){.locks = locks, .deferred_to = NO_CLAIM, .yielded_to = NO_CLAIM};
    list_init(&turns->contenders);
}

#define CONTENDER_OF(item) CONTAINER_OF(item, struct contender, node)

struct contender *turns_find(const struct turns *turns, uid_t user) {
    list_for_each (item, &turns->contenders) {
        if (CONTENDER_OF(item)->user == user)
            return CONTENDER_OF(item);
    }
    return NULL;
}

struct contender *turns_contender(struct turns *turns, uid_t user) {
    struct contender *contender = turns_find(turns, user);
    if (contender)
        return contender;
    contender = must_alloc(sizeof *contender);
    *contender = (struct contender){.user = user, .since_ms = now_ms()};
    list_append(&turns->contenders, &contender->node);
    return contender;
}

void contender_settle(struct contender *contender) {
    if (contender->flights + contender->riders + contender->slots > 0)
        return;
    list_remove(&contender->node);
    free(contender);
}

static uint64_t slots_of(const struct turns *turns, const struct contender *contender) {
    return contender->slots + locks_count_slots_elsewhere(turns->locks, contender->user);
}

struct contender *turns_choose(struct turns *turns, uint64_t *claim) {
    struct contender *best = NULL;
    *claim = NO_CLAIM;
    list_for_each (item, &turns->contenders) {
        struct contender *contender = CONTENDER_OF(item);
        uint64_t own = contender->next
                           ? slots_of(turns, contender) << CLAIM_TIME_BITS | contender->since_ms
                           : NO_CLAIM;
        if (own < *claim) {
            *claim = own;
            best = contender;
        }
    }
    return best;
}

static bool must_defer(struct turns *turns, uint64_t claim) {
    uint64_t better = locks_best_claim_elsewhere(turns->locks, claim);
    if (better != turns->deferred_to)
        turns->deferred_since_us = monotonic_us();
    turns->deferred_to = better;
    return better != NO_CLAIM && monotonic_us() - turns->deferred_since_us < DEFERENCE_US;
}

/* To the end of the list too, which is what decides within one millisecond. */
static void send_to_the_back(struct turns *turns, struct contender *contender) {
    contender->since_ms = now_ms();
    list_remove(&contender->node);
    list_append(&turns->contenders, &contender->node);
}

int turns_take_slot(struct turns *turns, struct contender *contender, uint64_t claim,
                    bool even_if_held) {
    int slot = locks_take_slot(turns->locks, contender->user, even_if_held);
    if (slot == NO_SLOT) {
        if (monotonic_us() - turns->deferred_since_us < DEFERENCE_US)
            turns->deferred_to = NO_CLAIM;
        return NO_SLOT;
    }
    if (must_defer(turns, claim)) {
        locks_leave_slot(turns->locks, contender->user, slot);
        return NO_SLOT;
    }
    contender->slots++;
    send_to_the_back(turns, contender);
    return slot;
}

void turns_leave_slot(struct turns *turns, struct contender *contender, int slot) {
    locks_leave_slot(turns->locks, contender->user, slot);
    contender->slots--;
    send_to_the_back(turns, contender);
    contender_settle(contender);
}

struct contender *turns_find_usurper(struct turns *turns, uint64_t own_claim) {
    uint64_t elsewhere = locks_best_claim_elsewhere(turns->locks, own_claim);
    uint64_t claim = elsewhere == NO_CLAIM ? own_claim : elsewhere,
             most = (claim >> CLAIM_TIME_BITS) + 1;
    struct contender *usurper = NULL;
    if (claim == NO_CLAIM || claim == turns->yielded_to ||
        now_ms() < (claim & CLAIM_TIME_MASK) + YIELD_AFTER_MS)
        return NULL;
    list_for_each (item, &turns->contenders) {
        uint64_t slots = CONTENDER_OF(item)->slots > 0 ? slots_of(turns, CONTENDER_OF(item)) : 0;
        if (slots > most) {
            most = slots;
            usurper = CONTENDER_OF(item);
        }
    }
    turns->yielded_to = usurper ? claim : turns->yielded_to;
    return usurper;
}
