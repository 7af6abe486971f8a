#include "daemon/scheduler/pch_slots.h"

struct held_slot {
    struct list node;
    struct pch_slots *slots;
    struct user_share *user;
    int slot;
};

void pch_slots_init(struct pch_slots *slots, struct fair_share *fair_share,
                    struct pch_cache *pch_cache, struct timer *on_freed) {
    *slots =
        (struct pch_slots){.fair_share = fair_share, .pch_cache = pch_cache, .on_freed = on_freed};
    list_init(&slots->held);
}

static void leave(struct held_slot *held) {
    fair_share_leave_slot(held->slots->fair_share, held->user, held->slot);
    list_remove(&held->node);
    free(held);
}

void pch_slots_stop(struct pch_slots *slots) {
    for (struct list *item; (item = list_pop(&slots->held));)
        leave(CONTAINER_OF(item, struct held_slot, node));
}

static void on_made(void *owner, struct pch *pch) {
    struct pch_slots *slots = ((struct held_slot *)owner)->slots;
    leave(owner);
    pch_cache_admit(slots->pch_cache, pch);
    timer_start(slots->on_freed, 0);
}

bool pch_slots_make(struct pch_slots *slots, struct user_share *user, int slot,
                    const struct pch_asker *asker, const struct pch_option *option,
                    struct pch_order order) {
    struct held_slot *held = must_alloc(sizeof *held);
    order.ended = on_made;
    order.owner = held;
    if (!pch_cache_make(slots->pch_cache, asker, option, &order)) {
        free(held);
        return false;
    }
    *held = (struct held_slot){.slots = slots, .user = user, .slot = slot};
    list_append(&slots->held, &held->node);
    return true;
}
