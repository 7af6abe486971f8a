#include "client/lib/launch_check.h"

enum {
    MOST_BLOCK_THREADS = 1024 /* on every GPU that CUDA 12 supports */
};

kcache_error *check_launch_shape(const kcache_kernel *kernel, const kcache_launch_config *config) {
    const uint32_t *grid = config->grid, *block = config->block;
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

kcache_error *check_launch_args(const kcache_kernel *kernel, void *const *args, size_t count) {
    if (count != kernel->param_count)
        return error_new(KCACHE_ERROR_INVALID, "%s takes %zu arguments, but got %zu", kernel->name,
                         kernel->param_count, count);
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
    /* A C struct is padded to its alignment, which is at most what divides a member's size. */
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
