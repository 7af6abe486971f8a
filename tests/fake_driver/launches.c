/* Launches, alone and in graphs. */
#include <stdlib.h>
#include <string.h>

#include "fake.h"

enum { MOST_ARGUMENT_BYTES = 4096, LARGEST_CLUSTER = 16, MOST_NODES = 64 };

struct config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    const struct {
        int id;
        _Alignas(8) unsigned value[16];
    } * attributes;
    unsigned attribute_count;
};

struct queued_launch {
    const struct function *function;
    size_t size;
    struct launch launch;
    _Alignas(16) char args[MOST_ARGUMENT_BYTES];
};

static int run_kernel(void *data) {
    struct queued_launch *queued = data;
    queued->launch.args = queued->args;
    return queued->function->kernel->run(&queued->launch);
}

static int apply_attributes(const struct config *config, struct launch *launch) {
    enum { COOPERATIVE = 2, CLUSTER = 4 };
    double blocks = (double)config->grid[0] * config->grid[1] * config->grid[2];
    for (size_t i = 0; i < config->attribute_count; i++) {
        const unsigned *value = config->attributes[i].value;
        if (config->attributes[i].id == COOPERATIVE &&
            blocks > MULTIPROCESSORS * BLOCKS_PER_MULTIPROCESSOR)
            return COOPERATIVE_LAUNCH_TOO_LARGE;
        if (config->attributes[i].id == CLUSTER)
            launch->cluster_blocks = value[0] * value[1] * value[2];
    }
    return launch->cluster_blocks > (current_device() ? LARGEST_CLUSTER : 1) ? INVALID_CLUSTER_SIZE
                                                                             : 0;
}

static int prepare(const struct config *config, const struct function *function, void **params,
                   void **packed, struct queued_launch *queued) {
    size_t size = packed ? *(size_t *)packed[3] : 0;
    if (params || size > sizeof queued->args ||
        config->shared_bytes > (unsigned)function->most_dynamic_shared)
        return INVALID_VALUE;
    queued->function = function;
    queued->size = size;
    queued->launch = (struct launch){function->module,         .shared_bytes = config->shared_bytes,
                                     .cluster_blocks = 1,      .args_size = size,
                                     .stream = config->stream, .device = current_device()};
    memcpy(queued->launch.grid, config->grid, sizeof config->grid);
    memcpy(queued->launch.block, config->block, sizeof config->block);
    if (packed)
        memcpy(queued->args, packed[1], size);
    return apply_attributes(config, &queued->launch);
}

static int enqueue(const struct queued_launch *queued, void *stream) {
    return stream_add(stream, run_kernel, queued,
                      offsetof(struct queued_launch, args) + queued->size);
}

/* Packs the arguments of the few kernels that a test launches with a pointer to each. Returns their
 * size, or 0 for any other kernel. */
static size_t pack(const struct function *function, void **params, char *args) {
    static const struct {
        const char *name;
        size_t sizes[5];
    } layouts[] = {{"saxpy", {4, 8, 8, 4}}, {"mix", {8, 4, 24, 1}}, {"shape", {8}}};
    size_t end = 0;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        if (strcmp(layouts[i].name, function->kernel->name) != 0)
            continue;
        for (const size_t *size = layouts[i].sizes; *size; size++) {
            size_t alignment = *size < 8 ? *size : 8;
            size_t start = (end + alignment - 1) / alignment * alignment;
            memcpy(args + start, *params++, *size);
            end = start + *size;
        }
    }
    return end;
}

int cuLaunchKernelEx(const struct config *config, void *function, void **params, void **packed) {
    struct queued_launch queued;
    char args[MOST_ARGUMENT_BYTES];
    size_t size = params && !packed ? pack(function, params, args) : 0;
    void *own_packed[] = {NULL, args, NULL, &size};
    if (size > 0) {
        params = NULL;
        packed = own_packed;
    }
    int result = prepare(config, function, params, packed, &queued);
    return result ? result : enqueue(&queued, config->stream);
}

/* A chain, which is its own executable. */
struct graph {
    size_t length;
    struct queued_launch nodes[MOST_NODES];
};

struct node_params {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **params, **packed;
};

int cuGraphCreate(void **graph, unsigned flags) {
    *graph = calloc(1, sizeof(struct graph));
    return *graph ? (int)flags : OUT_OF_MEMORY;
}

int cuGraphExecKernelNodeSetParams_v2(void *graph, void *node, const struct node_params *params) {
    struct config config = {.shared_bytes = params->shared_bytes};
    memcpy(config.grid, params->grid, sizeof config.grid);
    memcpy(config.block, params->block, sizeof config.block);
    return graph ? prepare(&config, params->function, params->params, params->packed, node)
                 : INVALID_VALUE;
}

int cuGraphAddKernelNode_v2(void **node, void *thing, void **before, size_t count,
                            const struct node_params *params) {
    struct graph *graph = thing;
    if (graph->length == MOST_NODES || count != (graph->length > 0) ||
        (count && *before != &graph->nodes[graph->length - 1]))
        return INVALID_VALUE;
    *node = &graph->nodes[graph->length++];
    return cuGraphExecKernelNodeSetParams_v2(graph, *node, params);
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    *executable = graph;
    return (int)flags;
}

int cuGraphLaunch(void *thing, void *stream) {
    const struct graph *graph = thing;
    int result = 0;
    for (size_t i = 0; result == 0 && i < graph->length; i++)
        result = enqueue(&graph->nodes[i], stream);
    return result;
}

int cuLaunchKernel(struct function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **params, void **packed) {
    struct config config = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, .stream = stream};
    return function->device == current_device()
               ? cuLaunchKernelEx(&config, function, params, packed)
               : INVALID_HANDLE;
}
