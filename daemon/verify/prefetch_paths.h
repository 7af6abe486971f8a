/* The paths that one connection's compiles have asked about, and that its next is likely to. */
#pragma once

#include "proto/wire.h"
#include "util/map.h"

/* A zeroed one is empty. */
struct prefetch_paths {
    struct map known;
    struct buffer paths; /* list; no more than one question takes */
};

void prefetch_paths_add(struct prefetch_paths *prefetch_paths, struct span path);
void prefetch_paths_free(struct prefetch_paths *prefetch_paths);
