#include "daemon/executor/streams.h"

/* One of the GPU's connections is left for the executor's own stream. */
static struct stream streams[DRIVER_CONNECTIONS - 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list idle = {&idle, &idle}, line = {&line, &line};
static atomic_bool has_line;

bool streams_start(struct problem *problem) {
    for (struct stream *stream = streams; stream < streams + COUNT_OF(streams); stream++) {
        if (!driver_did(cuda.cuStreamCreate(&stream->handle, STREAM_NON_BLOCKING), "make a stream",
                        problem))
            return false;
        graph_build(&stream->graph, stream->handle);
        list_append(&idle, &stream->node);
    }
    return true;
}

bool stream_borrow(struct borrower *borrower) {
    if (borrower->stream || borrower->is_in_line)
        return borrower->stream != NULL;
    pthread_mutex_lock(&lock);
    borrower->is_in_line = list_is_empty(&idle);
    if (borrower->is_in_line) {
        list_append(&line, &borrower->node);
        has_line = true;
    } else {
        struct stream *latest = CONTAINER_OF(idle.previous, struct stream, node);
        list_remove(&latest->node);
        borrower->stream = latest;
    }
    pthread_mutex_unlock(&lock);
    return !borrower->is_in_line;
}

void stream_return(struct borrower *borrower) {
    pthread_mutex_lock(&lock);
    struct stream *stream = borrower->stream;
    struct list *next = stream ? list_pop(&line) : NULL;
    if (next)
        CONTAINER_OF(next, struct borrower, node)->stream = stream;
    else if (stream)
        list_append(&idle, &stream->node);
    else if (borrower->is_in_line)
        list_remove(&borrower->node);
    borrower->stream = NULL;
    borrower->is_in_line = false;
    has_line = !list_is_empty(&line);
    pthread_mutex_unlock(&lock);
}

bool streams_are_wanted(void) {
    return has_line;
}

void streams_forget_kernels(void) {
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        graph_clear(&streams[i].graph);
}
