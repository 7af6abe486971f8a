#include "util/ranges.h"

static size_t index_after(const struct ranges *ranges, uint64_t address) {
    size_t low = 0, high = ranges_count(ranges);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (range_end(ranges_at(ranges, middle)) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ranges_add(struct ranges *ranges, struct range range) {
    size_t index = index_after(ranges, range.start), count = ranges_count(ranges);
    ranges->sorted.failed = false; /* an earlier failure left the set intact */
    if (!vector_push(&ranges->sorted, range))
        return false;
    struct range *place = ranges_at(ranges, index);
    memmove(place + 1, place, (count - index) * sizeof range);
    *place = range;
    return true;
}

void ranges_remove(struct ranges *ranges, struct range *range) {
    const struct range *end = ranges_at(ranges, ranges_count(ranges));
    memmove(range, range + 1, (size_t)(end - range - 1) * sizeof *range);
    ranges->sorted.count--;
}

void ranges_free(struct ranges *ranges) {
    vector_free(&ranges->sorted);
}

struct range *ranges_after(const struct ranges *ranges, uint64_t address) {
    size_t index = index_after(ranges, address);
    return index < ranges_count(ranges) ? ranges_at(ranges, index) : NULL;
}

struct range *ranges_holding(const struct ranges *ranges, uint64_t address, uint64_t size) {
    struct range *range = ranges_after(ranges, address);
    return range && range->start <= address && size <= range_end(range) - address ? range : NULL;
}
