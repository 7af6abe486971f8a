/* A deadline is a moment on the monotonic clock, in microseconds. A time-out of 0 means none. */
#pragma once

#include <limits.h>

#include "util/io.h"

#define NO_DEADLINE UINT64_MAX

static inline uint64_t deadline_in(uint32_t milliseconds) {
    return milliseconds ? monotonic_us() + (uint64_t)milliseconds * 1000 : NO_DEADLINE;
}

static inline uint64_t deadline_earlier(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Returns a time-out for poll: -1 for NO_DEADLINE, and 0 once the deadline has passed. */
static inline int deadline_remaining_ms(uint64_t deadline) {
    if (deadline == NO_DEADLINE)
        return -1;
    uint64_t now = monotonic_us();
    uint64_t remaining = deadline > now ? (deadline - now + 999) / 1000 : 0;
    return remaining < INT_MAX ? (int)remaining : INT_MAX;
}
