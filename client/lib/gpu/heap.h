/* Buffers in GPU memory. They are cut from slabs here, so most allocations ask nobody. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* NULL if all these bytes lie in one buffer. */
kcache_error *heap_check(const kcache_gpu *gpu, uint64_t address, size_t size);

kcache_error *heap_restore(struct call *call);
void heap_free(kcache_gpu *gpu);
