/* The GPU that a daemon serves. */
#pragma once

#include "util/buffer.h"

struct gpu {
    unsigned arch; /* 90 for sm_90; 0 if there is no GPU */
    unsigned index;
    char uuid[48];
    char name[256];
};

/* Blocks while kcached-probe asks the driver. `wanted` is an index, the start of a UUID, "none", or
 * NULL for the first GPU if any. Fails, with a message, if an index or UUID matches no GPU or
 * several. */
bool gpu_find(const char *wanted, struct gpu *gpu, struct buffer *problem);
