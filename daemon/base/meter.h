/* How much of something is in use, and how much may be. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct meter {
    uint64_t used, limit;
};

static inline bool meter_has_room(const struct meter *meter, uint64_t amount) {
    return meter->used + amount <= meter->limit;
}
