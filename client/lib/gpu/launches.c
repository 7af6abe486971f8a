/* The fast path of a launch: checks the arguments, and writes one command to the queue's ring. */
#include "client/lib/gpu/launch_check.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/queue.h"

struct launch {
    const kcache_module *module;
    const char *name;
    kcache_launch_options options;
    bool is_packed;
    const void *args; /* `count` bytes if packed, or else `count` of kcache_arg */
    size_t count;
};

static kcache_error *check(const struct launch *launch, const kcache_kernel *kernel,
                           const struct bounds_record *bounds) {
    kcache_error *error = launch->is_packed
                              ? check_launch_packed(kernel, launch->args, launch->count)
                              : check_sized_args(kernel, launch->args, launch->count);
    if (!error && packed_args_size(kernel) > MOST_ARGUMENT_BYTES)
        error = error_new(KCACHE_ERROR_LIMIT, "the arguments of %s pass the limit of %d bytes",
                          kernel->name, MOST_ARGUMENT_BYTES);
    return error ? error : check_launch_options(kernel, &launch->options, bounds);
}

static void write_command(kcache_queue *queue, const struct launch *launch,
                          const kcache_kernel *kernel, struct launch_command *command) {
    const kcache_launch_options *options = &launch->options;
    command->header.flags = options->flags & KCACHE_LAUNCH_COOPERATIVE ? COMMAND_IS_COOPERATIVE : 0;
    command->shared_bytes = (uint32_t)options->shared_bytes;
    command->deadline_ms = options->deadline_ms;
    bool has_cluster = options->cluster[0] || options->cluster[1] || options->cluster[2];
    for (size_t axis = 0; axis < COUNT_OF(command->grid); axis++) {
        command->grid[axis] = options->grid[axis];
        command->block[axis] = options->block[axis];
        command->cluster[axis] = options->cluster[axis] ? options->cluster[axis] : has_cluster;
    }
    queue_write(queue, 0, command, sizeof *command);
    if (launch->is_packed && command->args_size > 0)
        queue_write(queue, sizeof *command, launch->args, command->args_size);
    for (size_t i = 0; !launch->is_packed && i < kernel->param_count; i++) {
        const kcache_arg *arg = (const kcache_arg *)launch->args + i;
        queue_write(queue, sizeof *command + kernel->params[i].offset, arg->value, arg->size);
    }
}

/* Waiting for room unlocks the gpu, so the module is looked up again after each wait. */
static kcache_error *push_launch(struct gpu_call *call, const struct launch *launch) {
    for (;;) {
        struct gpu_module *loaded = NULL;
        size_t index = 0;
        kcache_error *error = gpu_module_get(call, launch->module, false, &loaded);
        if (!error)
            error = gpu_module_find_kernel(loaded, launch->name, &index);
        if (!error)
            error = check(launch, &launch->module->kernels[index], &loaded->bounds[index]);
        if (error)
            return error;
        const kcache_kernel *kernel = &launch->module->kernels[index];
        struct launch_command command = {.module = loaded->slot,
                                         .kernel = (uint32_t)index,
                                         .args_size = (uint32_t)packed_args_size(kernel)};
        size_t size = sizeof command + round_up(command.args_size, sizeof(uint64_t));
        command.header = (struct command_header){COMMAND_LAUNCH, 0, (uint32_t)size};
        if (queue_has_room(call->queue, size)) {
            write_command(call->queue, launch, kernel, &command);
            queue_submit(call->queue, size);
            loaded->has_state |= loaded->is_mutable;
            call->gpu->has_heap |= loaded->uses_heap;
            return NULL;
        }
        error = queue_make_room(call, size);
        if (error)
            return error;
    }
}

static kcache_code submit(kcache_queue *queue, struct launch *launch,
                          const kcache_launch_options *options) {
    struct gpu_call call;
    if (!launch->module || !launch->name)
        return FAIL(KCACHE_ERROR_INVALID, "the module or the kernel's name of a launch is NULL");
    launch->options = (kcache_launch_options)KCACHE_LAUNCH_OPTIONS_INIT;
    kcache_error *error =
        READ_SIZED_STRUCT(&launch->options, options, kcache_launch_options, flags);
    if (error)
        return error_raise(error);
    error = gpu_call_begin_on(&call, queue, CALL_PLAIN, 0);
    return gpu_call_end(&call, error ? error : push_launch(&call, launch));
}

kcache_code kcache_queue_launch(kcache_queue *queue, const kcache_module *module,
                                const char *kernel, const kcache_launch_options *options,
                                const kcache_arg *args, size_t arg_count) {
    struct launch launch = {.module = module, .name = kernel, .args = args, .count = arg_count};
    return submit(queue, &launch, options);
}

kcache_code kcache_queue_launch_packed(kcache_queue *queue, const kcache_module *module,
                                       const char *kernel, const kcache_launch_options *options,
                                       const void *args, size_t args_size) {
    struct launch launch = {
        .module = module, .name = kernel, .is_packed = true, .args = args, .count = args_size};
    return submit(queue, &launch, options);
}
