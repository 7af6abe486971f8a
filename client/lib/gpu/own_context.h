/* What the rest of the library needs of the caller's own CUDA context. */
#pragma once

#include "client/lib/base/error.h"

/* Opens GPU memory to the current context's device. Maps it first, if `*address` is 0. */
kcache_error *driver_map(int fd, uint64_t size, uint64_t *address);
void driver_unmap(uint64_t address, uint64_t size);
