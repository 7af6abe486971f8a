#include "client/lib/gpu/launch_check.h"

#include <inttypes.h>

/* These limits are the same on every GPU that CUDA 12 supports. */
enum { MOST_BLOCK_THREADS = 1024, MOST_BLOCK_DEPTH = 64 };
enum { MOST_GRID_WIDTH = INT32_MAX, MOST_GRID_SIDE = 65535 };

kcache_error *check_launch_shape(const kcache_kernel *kernel, const uint32_t grid[3],
                                 const uint32_t block[3]) {
    if (!grid[0] || !grid[1] || !grid[2] || !block[0] || !block[1] || !block[2])
        return error_new(KCACHE_ERROR_INVALID,
                         "%s is launched with grid %ux%ux%u and block %ux%ux%u; each must be at "
                         "least 1",
                         kernel->name, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    double threads = (double)block[0] * block[1] * block[2];
    uint32_t most = kernel->max_threads ? kernel->max_threads : MOST_BLOCK_THREADS;
    if (threads > most)
        return error_new(KCACHE_ERROR_INVALID, "%s is launched with %.0f threads a block; %s %u",
                         kernel->name, threads,
                         kernel->max_threads ? "its __launch_bounds__ allow" : "CUDA allows", most);
    return NULL;
}

static kcache_error *check_sides(const kcache_kernel *kernel,
                                 const kcache_launch_options *options) {
    const uint32_t *grid = options->grid, *cluster = options->cluster;
    if (grid[0] > MOST_GRID_WIDTH || grid[1] > MOST_GRID_SIDE || grid[2] > MOST_GRID_SIDE)
        return error_new(KCACHE_ERROR_INVALID,
                         "%s is launched with grid %ux%ux%u; CUDA allows %dx%dx%d", kernel->name,
                         grid[0], grid[1], grid[2], MOST_GRID_WIDTH, MOST_GRID_SIDE,
                         MOST_GRID_SIDE);
    if (options->block[2] > MOST_BLOCK_DEPTH)
        return error_new(KCACHE_ERROR_INVALID,
                         "%s is launched with blocks %u threads deep; CUDA allows %d", kernel->name,
                         options->block[2], MOST_BLOCK_DEPTH);
    for (size_t axis = 0; axis < 3; axis++) {
        if (cluster[axis] && grid[axis] % cluster[axis] != 0)
            return error_new(KCACHE_ERROR_INVALID,
                             "%s is launched with %u blocks along %c, which is no multiple of a "
                             "cluster's %u",
                             kernel->name, grid[axis], "xyz"[axis], cluster[axis]);
    }
    return NULL;
}

kcache_error *check_launch_options(const kcache_kernel *kernel,
                                   const kcache_launch_options *options,
                                   const struct bounds_record *bounds) {
    const uint32_t *block = options->block;
    if (options->flags & ~KCACHE_LAUNCH_COOPERATIVE)
        return error_new(KCACHE_ERROR_INVALID, "the launch of %s has an unknown flag",
                         kernel->name);
    kcache_error *error = check_launch_shape(kernel, options->grid, block);
    if (error)
        return error;
    if (block[0] * block[1] * block[2] > bounds->most_threads)
        return error_new(
            KCACHE_ERROR_INVALID,
            "%s is launched with %u threads a block; its use of registers allows %" PRIu64,
            kernel->name, block[0] * block[1] * block[2], bounds->most_threads);
    error = check_dynamic_shared(kernel, options->shared_bytes, bounds->most_shared_bytes);
    return error ? error : check_sides(kernel, options);
}

kcache_error *check_dynamic_shared(const kcache_kernel *kernel, size_t bytes, size_t most) {
    if (bytes <= most)
        return NULL;
    return error_new(
        KCACHE_ERROR_INVALID,
        "%s is launched with %zu bytes of dynamic shared memory; this GPU leaves it %zu",
        kernel->name, bytes, most);
}

static kcache_error *wrong_count(const kcache_kernel *kernel, size_t count) {
    return error_new(KCACHE_ERROR_INVALID, "%s takes %zu arguments, but got %zu", kernel->name,
                     kernel->param_count, count);
}

kcache_error *check_sized_args(const kcache_kernel *kernel, const kcache_arg *args, size_t count) {
    if (count < kernel->param_count)
        return error_new(
            KCACHE_ERROR_INVALID,
            "%s takes %zu arguments, but got %zu; argument %zu, of %u bytes, is missing",
            kernel->name, kernel->param_count, count, count + 1, kernel->params[count].size);
    if (count > kernel->param_count)
        return wrong_count(kernel, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t size = kernel->params[i].size;
        if (!args || !args[i].value)
            return error_new(KCACHE_ERROR_INVALID,
                             "argument %zu of %s is NULL; it must point at the %u-byte value",
                             i + 1, kernel->name, size);
        if (args[i].size != size)
            return error_new(KCACHE_ERROR_INVALID,
                             "argument %zu of %s has %zu bytes, but its parameter has %u%s", i + 1,
                             kernel->signature, args[i].size, size,
                             size == sizeof(uint64_t) ? "; a pointer or a reference takes a buffer"
                                                      : "");
    }
    return NULL;
}

kcache_error *check_launch_args(const kcache_kernel *kernel, void *const *args, size_t count) {
    if (count != kernel->param_count)
        return wrong_count(kernel, count);
    for (size_t i = 0; i < count; i++) {
        if (!args || !args[i])
            return error_new(KCACHE_ERROR_INVALID,
                             "args[%zu] for %s is NULL; it must point at the %u-byte value", i,
                             kernel->name, kernel->params[i].size);
    }
    return NULL;
}

size_t packed_args_size(const kcache_kernel *kernel) {
    const kcache_param *end = kernel->params + kernel->param_count;
    return kernel->param_count ? (size_t)end[-1].offset + end[-1].size : 0;
}

kcache_error *check_launch_packed(const kcache_kernel *kernel, const void *args, size_t size) {
    /* The caller's struct may be padded to its alignment, which must divide some member's size. */
    size_t needed = packed_args_size(kernel), alignment = 1;
    for (size_t i = 0; i < kernel->param_count; i++) {
        size_t lowest_bit = kernel->params[i].size & -kernel->params[i].size;
        alignment = lowest_bit > alignment ? lowest_bit : alignment;
    }
    size_t padded = (needed + alignment - 1) / alignment * alignment;
    if (size < needed || size > padded || (needed > 0 && !args))
        return error_new(KCACHE_ERROR_INVALID,
                         "the packed arguments of %s take %zu bytes, but it got %zu; lay them out "
                         "by the kernel's params",
                         kernel->name, needed, args ? size : 0);
    return NULL;
}
