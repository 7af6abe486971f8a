#include "daemon/executor/graph.h"

static const struct kernel_node *blank_node(void) {
    static const char ptx[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
                              ".visible .entry blank() { ret; }\n";
    static struct kernel_node node = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    static void *module;
    if (!module && cuda.cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL) == 0)
        cuda.cuModuleGetFunction(&node.function, module, "blank");
    return &node;
}

/* The first launch uploads it, which is better done now. */
void graph_build(struct graph *graph, void *stream) {
    void *outline = NULL, *executable = NULL;
    int result = blank_node()->function ? cuda.cuGraphCreate(&outline, 0) : -1;
    for (size_t i = 0; result == 0 && i < GRAPH_LENGTH; i++)
        result = cuda.cuGraphAddKernelNode_v2(&graph->nodes[i], outline,
                                              i ? &graph->nodes[i - 1] : NULL, i > 0, blank_node());
    if (result == 0 && cuda.cuGraphInstantiateWithFlags(&executable, outline, 0) == 0 &&
        cuda.cuGraphLaunch(executable, stream) == 0 && cuda.cuStreamSynchronize(stream) == 0)
        graph->executable = executable;
}

bool graph_set(struct graph *graph, size_t index, void *function,
               const struct launch_command *launch) {
    size_t size = launch->args_size;
    void *packed[] = PACKED_ARGUMENTS(launch + 1, &size);
    struct kernel_node node = {function, .shared_bytes = launch->shared_bytes,
                               .packed = size ? packed : NULL};
    memcpy(node.grid, launch->grid, sizeof node.grid);
    memcpy(node.block, launch->block, sizeof node.block);
    graph->has_kernels = graph->executable != NULL;
    return graph->executable && cuda.cuGraphExecKernelNodeSetParams_v2(
                                    graph->executable, graph->nodes[index], &node) == 0;
}

bool graph_launch(struct graph *graph, void *stream) {
    return cuda.cuGraphLaunch(graph->executable, stream) == 0;
}

void graph_clear(struct graph *graph) {
    for (size_t i = 0; graph->has_kernels && graph->executable && i < GRAPH_LENGTH; i++) {
        if (cuda.cuGraphExecKernelNodeSetParams_v2(graph->executable, graph->nodes[i],
                                                   blank_node()) != 0)
            graph->executable = NULL;
    }
    graph->has_kernels = false;
}
