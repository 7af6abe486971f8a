/* The compile slots in which precompiled headers are being made. */
#pragma once

#include "daemon/pch/pch_cache.h"
#include "daemon/scheduler/fair_share.h"

struct pch_slots {
    struct list held;
    struct fair_share *fair_share;
    struct pch_cache *pch_cache;
    struct timer *on_freed; /* is started when a slot comes free */
};

void pch_slots_init(struct pch_slots *slots, struct fair_share *fair_share,
                    struct pch_cache *pch_cache, struct timer *on_freed);
/* After pch_cache_stop. */
void pch_slots_stop(struct pch_slots *slots);

/* As pch_cache_make, but it sets the order's `ended` and `owner`. If true, it has taken the slot.
 */
bool pch_slots_make(struct pch_slots *slots, struct user_share *user, int slot,
                    const struct pch_asker *asker, const struct pch_option *option,
                    struct pch_order order);
