#include "daemon/executor/launches.h"

#include "daemon/executor/queue.h"

enum { ATTRIBUTE_COOPERATIVE = 2, ATTRIBUTE_CLUSTER = 4 };

static double volume_of(const uint32_t sides[3]) {
    return (double)sides[0] * sides[1] * sides[2];
}

static bool explain_refused_launch(int result, const struct launch_command *launch,
                                   const struct kernel *kernel, struct problem *problem) {
    char action[SENTENCE_BYTES / 2];
    int resident = 0;
    driver_check_health();
    if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
        cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &resident, kernel->function, (int)volume_of(launch->block), launch->shared_bytes);
        return REFUSE(problem, FAILURE_INVALID,
                      "%s is launched cooperatively with %.0f blocks; this GPU holds %d of them at "
                      "once",
                      kernel->name, volume_of(launch->grid), resident * cuda.multiprocessors);
    }
    if (launch->cluster[0] && cuda.arch < FIRST_ARCH_WITH_CLUSTERS)
        return REFUSE(problem, FAILURE_INVALID,
                      "%s is launched with clusters, which need sm_%d; the GPU is sm_%d",
                      kernel->name, FIRST_ARCH_WITH_CLUSTERS, cuda.arch);
    int length = snprintf(action, sizeof action, "launch %.800s with grid %ux%ux%u", kernel->name,
                          launch->grid[0], launch->grid[1], launch->grid[2]);
    if (launch->cluster[0])
        snprintf(action + length, sizeof action - (size_t)length, " and clusters of %.0f blocks",
                 volume_of(launch->cluster));
    return driver_did(result, action, problem);
}

/* Given a pointer to each parameter, the driver puts it in its place. */
static int launch_unpacked(const struct launch_shape *shape, const struct kernel *kernel,
                           const char *args) {
    void **pointers = must_alloc(wire_list_count(kernel->params) * sizeof *pointers),
         **next = pointers;
    struct param_record param;
    for (struct span rest = kernel->params; wire_list_next_message(&rest, &param_schema, &param);)
        *next++ = (void *)(args + param.offset);
    int result = cuda.cuLaunchKernelEx(shape, kernel->function, pointers, NULL);
    free(pointers);
    return result;
}

static int start_kernel(struct queue *queue, const struct launch_command *launch,
                        const struct kernel *kernel) {
    struct launch_attribute attributes[2];
    struct launch_shape shape = {.shared_bytes = launch->shared_bytes,
                                 .stream = queue_stream(queue)->handle,
                                 .attributes = attributes};
    const uint32_t *cluster = launch->cluster;
    memcpy(shape.grid, launch->grid, sizeof shape.grid);
    memcpy(shape.block, launch->block, sizeof shape.block);
    if (launch->header.flags & COMMAND_IS_COOPERATIVE)
        attributes[shape.attribute_count++] = (struct launch_attribute){ATTRIBUTE_COOPERATIVE, {1}};
    if (cluster[0])
        attributes[shape.attribute_count++] =
            (struct launch_attribute){ATTRIBUTE_CLUSTER, {cluster[0], cluster[1], cluster[2]}};
    if (kernel->params.size > 0)
        return launch_unpacked(&shape, kernel, (const char *)(launch + 1));
    return driver_launch(&shape, kernel->function, launch + 1, launch->args_size);
}

static void launch_alone(struct queue *queue, const struct launch_command *launch,
                         const struct kernel *kernel) {
    struct problem problem;
    int result = start_kernel(queue, launch, kernel);
    if (result == 0)
        queue->launches++;
    else if (!explain_refused_launch(result, launch, kernel, &problem))
        queue_refuse(queue, &problem);
}

void launches_flush(struct queue *queue) {
    struct batch *batch = &queue->batch;
    for (size_t i = 0; i < batch->count; i++)
        launch_alone(queue, &batch->members[i].launch, batch->members[i].kernel);
    batch->count = 0;
}

/* On failure nothing is launched, and one by one the culprit is found. */
static bool launch_as_graph(struct queue *queue) {
    struct stream *stream = queue_stream(queue);
    struct batch *batch = &queue->batch;
    for (size_t i = 0; i < GRAPH_LENGTH; i++) {
        if (!graph_set(&stream->graph, i, batch->members[i].kernel->function,
                       &batch->members[i].launch))
            return false;
    }
    if (!graph_launch(&stream->graph, stream->handle))
        return false;
    queue->launches += GRAPH_LENGTH;
    batch->count = 0;
    return true;
}

void launches_add(struct queue *queue, const struct launch_command *launch,
                  const struct kernel *kernel) {
    struct batch *batch = &queue->batch;
    if (!kernel->suits_graphs || launch->header.flags || launch->cluster[0] ||
        launch->args_size > MOST_BATCHED_ARGUMENT_BYTES) {
        launches_flush(queue);
        launch_alone(queue, launch, kernel);
        return;
    }
    batch->members[batch->count].kernel = kernel;
    batch->members[batch->count].launch = *launch;
    memcpy(batch->members[batch->count].args, launch + 1, launch->args_size);
    if (++batch->count == GRAPH_LENGTH && !launch_as_graph(queue))
        launches_flush(queue);
}
