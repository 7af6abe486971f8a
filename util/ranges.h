/* Ranges of addresses that do not overlap, kept in order. A zeroed set is empty and ready. */
#pragma once

#include "util/vector.h"

struct range {
    uint64_t start;
    uint64_t size;
    void *owner;
};

struct ranges {
    VECTOR(struct range) sorted;
};

static inline size_t ranges_count(const struct ranges *ranges) {
    return ranges->sorted.count;
}

/* Pointers to ranges last until the set changes. */
static inline struct range *ranges_at(const struct ranges *ranges, size_t index) {
    return ranges->sorted.items + index;
}

static inline uint64_t range_end(const struct range *range) {
    return range->start + range->size;
}

/* The range must not overlap another. Returns false, with the set unchanged, without memory. */
bool ranges_add(struct ranges *ranges, struct range range);
void ranges_remove(struct ranges *ranges, struct range *range);
void ranges_free(struct ranges *ranges);

/* The first range that ends after `address`, or NULL. */
struct range *ranges_after(const struct ranges *ranges, uint64_t address);

/* The range that holds `address` and all `size` bytes from there, or NULL. */
struct range *ranges_holding(const struct ranges *ranges, uint64_t address, uint64_t size);

/* `step` must be a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) & ~(step - 1);
}
