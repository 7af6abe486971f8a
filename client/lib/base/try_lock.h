/* A lock for caches that a call can do without. try_lock gives up after a short wait, so a lock
 * that a fork has left held only makes the child slower. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

static inline bool try_lock(atomic_bool *lock) {
    enum { SPINS = 200, YIELDS = 20 };
    for (int tries = 0; tries < SPINS + YIELDS; tries++) {
        if (!atomic_load_explicit(lock, memory_order_relaxed) && !atomic_exchange(lock, true))
            return true;
        if (tries >= SPINS)
            sched_yield();
    }
    return false;
}

static inline void try_lock_release(atomic_bool *lock) {
    atomic_store_explicit(lock, false, memory_order_release);
}
