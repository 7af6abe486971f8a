/* A moment on the monotonic clock, in microseconds. */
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

/* As poll takes it: -1 for none, and 0 once it has passed. */
static inline int deadline_remaining_ms(uint64_t deadline) {
    if (deadline == NO_DEADLINE)
        return -1;
    uint64_t now = monotonic_us();
    uint64_t remaining = deadline > now ? (deadline - now + 999) / 1000 : 0;
    return remaining < INT_MAX ? (int)remaining : INT_MAX;
}
