#include "daemon/executor/streams.h"

#include "daemon/executor/shutdown.h"

/* One of the GPU's connections is left for the executor's own stream. */
static struct stream streams[DRIVER_CONNECTIONS - 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* covers the two lists */
static struct list idle = {&idle, &idle}, waiters = {&waiters, &waiters};
static atomic_bool has_waiters;

/* A node that launches an empty kernel. Its function is NULL if the kernel cannot be loaded. */
static const struct kernel_node *blank_node(void) {
    static const char ptx[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
                              ".visible .entry blank() { ret; }\n";
    static struct kernel_node node = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    static void *module;
    if (!module && cuda.cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL) == 0)
        cuda.cuModuleGetFunction(&node.function, module, "blank");
    return &node;
}

/* Launches the graph once, so that no client pays for the upload that the first launch makes. */
static void build_graph(struct stream *stream) {
    void *outline = NULL, *executable = NULL;
    int result = blank_node()->function ? cuda.cuGraphCreate(&outline, 0) : -1;
    for (size_t i = 0; result == 0 && i < GRAPH_LENGTH; i++)
        result = cuda.cuGraphAddKernelNode_v2(
            &stream->nodes[i], outline, i ? &stream->nodes[i - 1] : NULL, i > 0, blank_node());
    if (result == 0 && cuda.cuGraphInstantiateWithFlags(&executable, outline, 0) == 0 &&
        cuda.cuGraphLaunch(executable, stream->handle) == 0 &&
        cuda.cuStreamSynchronize(stream->handle) == 0)
        stream->graph = executable;
}

bool streams_start(struct problem *problem) {
    for (struct stream *stream = streams; stream < streams + COUNT_OF(streams); stream++) {
        if (!check_driver_result(cuda.cuStreamCreate(&stream->handle, STREAM_NON_BLOCKING),
                                 "make a stream", problem))
            return false;
        build_graph(stream);
        list_append(&idle, &stream->node);
    }
    return true;
}

bool stream_borrow(struct borrower *borrower) {
    if (borrower->stream || borrower->is_waiting)
        return borrower->stream != NULL;
    pthread_mutex_lock(&lock);
    borrower->is_waiting = list_is_empty(&idle);
    if (borrower->is_waiting) {
        list_append(&waiters, &borrower->node);
        has_waiters = true;
    } else {
        struct stream *latest = CONTAINER_OF(idle.previous, struct stream, node);
        list_remove(&latest->node);
        borrower->stream = latest;
    }
    pthread_mutex_unlock(&lock);
    return !borrower->is_waiting;
}

void stream_return(struct borrower *borrower) {
    pthread_mutex_lock(&lock);
    struct stream *stream = borrower->stream;
    struct list *next = stream ? list_pop(&waiters) : NULL;
    if (next)
        CONTAINER_OF(next, struct borrower, node)->stream = stream;
    else if (stream)
        list_append(&idle, &stream->node);
    else if (borrower->is_waiting)
        list_remove(&borrower->node);
    borrower->stream = NULL;
    borrower->is_waiting = false;
    has_waiters = !list_is_empty(&waiters);
    pthread_mutex_unlock(&lock);
}

bool streams_are_wanted(void) {
    return has_waiters;
}

bool stream_set_node(struct stream *stream, size_t index, void *function,
                     const struct launch_command *launch) {
    size_t size = launch->args_size;
    void *packed[] = PACKED_ARGUMENTS(launch + 1, &size);
    struct kernel_node node = {function, .shared_bytes = launch->shared_bytes,
                               .packed = size ? packed : NULL};
    memcpy(node.grid, launch->grid, sizeof node.grid);
    memcpy(node.block, launch->block, sizeof node.block);
    stream->has_kernels = stream->graph != NULL;
    return stream->graph &&
           cuda.cuGraphExecKernelNodeSetParams_v2(stream->graph, stream->nodes[index], &node) == 0;
}

void streams_forget_kernels(void) {
    for (struct stream *stream = streams; stream < streams + COUNT_OF(streams); stream++) {
        for (size_t i = 0; stream->has_kernels && stream->graph && i < GRAPH_LENGTH; i++) {
            void *node = stream->nodes[i];
            if (cuda.cuGraphExecKernelNodeSetParams_v2(stream->graph, node, blank_node()) != 0)
                stream->graph = NULL;
        }
        stream->has_kernels = false;
    }
}
