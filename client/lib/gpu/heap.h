/* Buffers in GPU memory. They are cut from slabs here, so most allocations need no request. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Fails unless all of these bytes lie in one buffer. */
kcache_error *heap_check(const kcache_gpu *gpu, uint64_t address, size_t size);
void heap_free(kcache_gpu *gpu);
