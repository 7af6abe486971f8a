/* Waking a process on another core is slow, most of all in a virtual machine. So a process that
 * expects input soon spins: it polls for a moment before it sleeps. Spinning is harmful when the
 * peer needs the same core, so each spin in vain doubles the number of waits that skip it. */
#pragma once

#include "util/io.h"

/* A zeroed spinner is ready. */
struct spinner {
    unsigned penalty;
    unsigned skips_left;
};

/* Returns when to stop polling, on the monotonic clock, or 0 if this wait should just sleep. */
static inline uint64_t spinner_begin(struct spinner *spinner) {
    enum { SPIN_US = 80 };
    if (spinner->skips_left == 0)
        return monotonic_us() + SPIN_US;
    spinner->skips_left--;
    return 0;
}

static inline void spinner_end(struct spinner *spinner, bool was_in_time) {
    enum { MOST_SKIPS = 127 };
    spinner->skips_left = was_in_time ? 0 : spinner->penalty;
    spinner->penalty = was_in_time ? spinner->penalty / 2 : (spinner->penalty * 2 + 1) & MOST_SKIPS;
}
