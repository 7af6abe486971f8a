/* The GPU that a daemon serves. */
#pragma once

#include "util/buffer.h"

struct gpu {
    unsigned arch; /* 90 for sm_90; 0 if there is no GPU */
    unsigned index;
    char uuid[48];
    char name[256];
};

/*
 * Blocks while a child process asks the driver. `wanted` is an index, the start of a UUID, "none",
 * or NULL for the first GPU if there is one. False, with a sentence, if it names no GPU.
 */
bool gpu_find(const char *wanted, struct gpu *gpu, struct buffer *problem);
