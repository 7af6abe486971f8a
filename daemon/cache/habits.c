#include "daemon/cache/habits.h"

#include "daemon/base/alloc.h"
#include "proto/limits.h"

enum { MOST_BYTES = 256 << 10 };

void habits_free(struct habits *habits) {
    map_clear(&habits->known, map_node_free);
    buffer_free(&habits->paths);
}

void habits_add(struct habits *habits, struct span path) {
    if (map_find(&habits->known, path))
        return;
    if (habits->known.count >= LIMIT_PATHS_PER_QUESTION || habits->paths.size > MOST_BYTES)
        habits_free(habits);
    struct map_node *node = must_alloc(sizeof *node + path.size);
    map_insert(&habits->known, node, span_of(memcpy(node + 1, path.data, path.size), path.size));
    wire_list_add(&habits->paths, path);
}
