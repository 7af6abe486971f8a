#include "daemon/executor/issue.h"

#include "daemon/executor/shutdown.h"
#include "daemon/executor/watchdog.h"

void issue_record(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms) {
    backlog_add(&queue->state.backlog, (struct issued){queue->consumed, kernel, deadline_ms, 0});
    if (deadline_ms > 0)
        watchdog_wake();
}

static double volume_of(const uint32_t sides[3]) {
    return (double)sides[0] * sides[1] * sides[2];
}

static bool explain_refused_launch(int result, const struct launch_command *launch,
                                   const struct kernel *kernel, struct problem *problem) {
    char action[SENTENCE_BYTES / 2];
    int resident = 0;
    shutdown_if_faulted(cuda.own_stream);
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
    return check_driver_result(result, action, problem);
}

/* Passes a pointer to each argument, so that the driver can apply its own offsets. */
static int launch_unpacked(const struct launch_shape *shape, const struct kernel *kernel,
                           const char *args) {
    void **pointers = must_alloc(wire_list_count(kernel->params) * sizeof *pointers);
    void **next = pointers;
    struct param_record param;
    for (struct span rest = kernel->params; wire_list_next_message(&rest, &param_schema, &param);)
        *next++ = (void *)(args + param.offset);
    int result = cuda.cuLaunchKernelEx(shape, kernel->function, pointers, NULL);
    free(pointers);
    return result;
}

static void launch_alone(struct queue *queue, const struct launch_command *launch,
                         const struct kernel *kernel) {
    struct problem problem;
    struct launch_attribute attributes[2];
    struct launch_shape shape = {.shared_bytes = launch->shared_bytes,
                                 .stream = queue_stream(queue)->handle,
                                 .attributes = attributes};
    const uint32_t *cluster = launch->cluster;
    memcpy(shape.grid, launch->grid, sizeof shape.grid);
    memcpy(shape.block, launch->block, sizeof shape.block);
    if (launch->header.flags & COMMAND_IS_COOPERATIVE)
        attributes[shape.attribute_count++] =
            (struct launch_attribute){LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    if (cluster[0])
        attributes[shape.attribute_count++] = (struct launch_attribute){
            LAUNCH_ATTRIBUTE_CLUSTER, {cluster[0], cluster[1], cluster[2]}};
    int result =
        kernel->params.size > 0
            ? launch_unpacked(&shape, kernel, (const char *)(launch + 1))
            : driver_launch_packed(&shape, kernel->function, launch + 1, launch->args_size);
    if (result == 0)
        queue->launches++;
    else if (!explain_refused_launch(result, launch, kernel, &problem))
        queue_refuse(queue, &problem);
}

void issue_batch(struct queue *queue) {
    struct batch *batch = &queue->batch;
    for (size_t i = 0; i < batch->count; i++)
        launch_alone(queue, &batch->members[i].launch, batch->members[i].kernel);
    batch->count = 0;
}

/* On failure nothing has been launched, and launching one by one finds the kernel at fault. */
static bool launch_as_graph(struct queue *queue) {
    struct stream *stream = queue_stream(queue);
    struct batch *batch = &queue->batch;
    for (size_t i = 0; i < GRAPH_LENGTH; i++) {
        if (!stream_set_node(stream, i, batch->members[i].kernel->function,
                             &batch->members[i].launch))
            return false;
    }
    if (cuda.cuGraphLaunch(stream->graph, stream->handle) != 0)
        return false;
    queue->launches += GRAPH_LENGTH;
    batch->count = 0;
    return true;
}

void issue_launch(struct queue *queue, const struct launch_command *launch,
                  const struct kernel *kernel) {
    struct batch *batch = &queue->batch;
    if (!kernel->suits_graphs || launch->header.flags || launch->cluster[0] ||
        launch->args_size > MOST_BATCHED_ARGUMENT_BYTES) {
        issue_batch(queue);
        launch_alone(queue, launch, kernel);
        return;
    }
    batch->members[batch->count].kernel = kernel;
    batch->members[batch->count].launch = *launch;
    memcpy(batch->members[batch->count].args, launch + 1, launch->args_size);
    if (++batch->count == GRAPH_LENGTH && !launch_as_graph(queue))
        issue_batch(queue);
}

/* A failure here is fatal: without the marker, nobody would ever learn that the work is done. */
void issue_marker(struct queue *queue) {
    struct backlog *backlog = &queue->state.backlog;
    if (backlog->marked == backlog->added)
        return;
    issue_batch(queue);
    backlog->marked = backlog->added;
    int result = cuda.cuStreamWriteValue32_v2(queue_stream(queue)->handle, queue->progress_address,
                                              backlog->marked, 0);
    if (result != 0)
        shutdown_for_fault(result);
}
