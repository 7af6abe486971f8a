#include "daemon/verify/prefetch_paths.h"

#include "daemon/base/alloc.h"
#include "proto/limits.h"

enum { MOST_BYTES = 256 << 10 };

void prefetch_paths_free(struct prefetch_paths *prefetch_paths) {
    map_clear(&prefetch_paths->known, map_node_free);
    buffer_free(&prefetch_paths->paths);
}

void prefetch_paths_add(struct prefetch_paths *prefetch_paths, struct span path) {
    if (map_find(&prefetch_paths->known, path))
        return;
    if (prefetch_paths->known.count >= LIMIT_PATHS_PER_QUESTION ||
        prefetch_paths->paths.size > MOST_BYTES)
        prefetch_paths_free(prefetch_paths);
    struct map_node *node = must_alloc(sizeof *node + path.size);
    map_insert(&prefetch_paths->known, node,
               span_of(memcpy(node + 1, path.data, path.size), path.size));
    wire_list_add(&prefetch_paths->paths, path);
}
