#include "daemon/build/pch_slots.h"

struct held_slot {
    struct list node;
    struct pch_slots *slots;
    struct contender *user;
    int slot;
};

void pch_slots_init(struct pch_slots *slots, struct turns *turns, struct pch_shelf *shelf,
                    struct timer *on_freed) {
    *slots = (struct pch_slots){.turns = turns, .shelf = shelf, .on_freed = on_freed};
    list_init(&slots->held);
}

static void leave(struct held_slot *held) {
    turns_leave_slot(held->slots->turns, held->user, held->slot);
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
    pch_shelf_admit(slots->shelf, pch);
    timer_start(slots->on_freed, 0);
}

bool pch_slots_make(struct pch_slots *slots, struct contender *user, int slot,
                    const struct pch_asker *asker, const struct pch_option *option,
                    struct pch_order order) {
    struct held_slot *held = must_alloc(sizeof *held);
    order.ended = on_made;
    order.owner = held;
    if (!pch_shelf_make(slots->shelf, asker, option, &order)) {
        free(held);
        return false;
    }
    *held = (struct held_slot){.slots = slots, .user = user, .slot = slot};
    list_append(&slots->held, &held->node);
    return true;
}
