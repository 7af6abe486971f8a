/* Mapping a slab of GPU memory into the calling program's own CUDA context, for kcache_map. */
#pragma once

#include "client/lib/base/error.h"

/* Maps the slab if `*address` is 0, and then gives the current context's device access to it. */
kcache_error *own_context_map(int fd, uint64_t size, uint64_t *address);
void own_context_unmap(uint64_t address, uint64_t size);
