/* Which GPU CUDA would call device 0 in this process, found without starting CUDA. */
#pragma once

#include "util/buffer.h"

enum visible_gpu { GPU_NONE, GPU_KNOWN, GPU_UNSURE };

/* For GPU_KNOWN, appends the GPU's UUID or a prefix of it, without "GPU-". /proc and /dev are
 * sought beneath `root`, which is "" except in tests. */
enum visible_gpu visible_gpu(const char *root, struct buffer *uuid);
