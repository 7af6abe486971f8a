/* Checks of a launch against the module's table of kernels, before the driver sees the launch. */
#pragma once

#include "client/lib/base/error.h"
#include "proto/launch.h"

kcache_error *check_launch_shape(const kcache_kernel *kernel, const uint32_t grid[3],
                                 const uint32_t block[3]);
kcache_error *check_dynamic_shared(const kcache_kernel *kernel, size_t bytes, size_t most);
/* Includes the two checks above, and adds those that only a launch on a queue needs. */
kcache_error *check_launch_options(const kcache_kernel *kernel,
                                   const kcache_launch_options *options,
                                   const struct bounds_record *bounds);

kcache_error *check_sized_args(const kcache_kernel *kernel, const kcache_arg *args, size_t count);
kcache_error *check_launch_args(const kcache_kernel *kernel, void *const *args, size_t count);
kcache_error *check_launch_packed(const kcache_kernel *kernel, const void *args, size_t size);

/* The size of the packed arguments, without any padding after the last. */
size_t packed_args_size(const kcache_kernel *kernel);
