/* The compile slots in which precompiled headers are being made. */
#pragma once

#include "daemon/build/pch_shelf.h"
#include "daemon/build/turns.h"

struct pch_slots {
    struct list held;
    struct turns *turns;
    struct pch_shelf *shelf;
    struct timer *on_freed; /* is started when a slot comes free */
};

void pch_slots_init(struct pch_slots *slots, struct turns *turns, struct pch_shelf *shelf,
                    struct timer *on_freed);
/* After pch_shelf_stop. */
void pch_slots_stop(struct pch_slots *slots);

/* As pch_shelf_make, but it sets the order's `ended` and `owner`. If true, it has taken the slot.
 */
bool pch_slots_make(struct pch_slots *slots, struct contender *user, int slot,
                    const struct pch_asker *asker, const struct pch_option *option,
                    struct pch_order order);
