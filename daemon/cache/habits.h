/* The paths that one connection's compiles have asked about, and that its next is likely to. */
#pragma once

#include "proto/map.h"
#include "proto/wire.h"

/* A zeroed one is empty. */
struct habits {
    struct map known;
    struct buffer paths; /* list; no more than one question takes */
};

void habits_add(struct habits *habits, struct span path);
void habits_free(struct habits *habits);
