/* What the kernel table can tell of a launch before the driver sees it. NULL means it may go. */
#pragma once

#include "client/lib/error.h"

kcache_error *check_launch_shape(const kcache_kernel *kernel, const kcache_launch_config *config);
kcache_error *check_launch_args(const kcache_kernel *kernel, void *const *args, size_t count);
kcache_error *check_launch_packed(const kcache_kernel *kernel, const void *args, size_t size);

/* Up to the end of the last parameter. */
size_t packed_args_size(const kcache_kernel *kernel);
