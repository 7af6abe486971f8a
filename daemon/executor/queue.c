#include "daemon/executor/queue.h"

#include <errno.h>

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/shutdown.h"

static _Atomic(struct queue *) spare;

void queue_free(struct queue *queue) {
    if (!queue)
        return;
    assert(!queue->state.is_busy);
    for (size_t i = 0; i < COUNT_OF(queue->timer_events); i++) {
        if (queue->timer_events[i])
            cuda.cuEventDestroy_v2(queue->timer_events[i]);
    }
    pinned_release(queue->pinned);
    fd_close(&queue->memory_fd);
    free(queue);
}

static bool create_resources(struct queue *queue, struct problem *problem) {
    queue->memory_fd = shared_memory_create("kcache-queue", sizeof *queue->state.memory);
    if (queue->memory_fd < 0)
        return REFUSE(problem, FAILURE_LIMIT, "the executor has no room for another queue: %s",
                      strerror(errno));
    queue->pinned = pinned_new(queue->memory_fd, sizeof *queue->state.memory, problem);
    if (!queue->pinned)
        return false;
    queue->state.memory = (struct queue_memory *)queue->pinned->start;
    queue->state.backlog.progress = (_Atomic uint32_t *)queue->pinned->own_page;
    int result =
        cuda.cuMemHostGetDevicePointer_v2(&queue->progress_address, queue->pinned->own_page, 0);
    for (size_t i = 0; result == 0 && i < COUNT_OF(queue->timer_events); i++)
        result = cuda.cuEventCreate(&queue->timer_events[i], 0);
    return check_driver_result(result, "make a queue", problem);
}

static struct queue *queue_new(struct problem *problem) {
    struct queue *queue = must_alloc(sizeof *queue);
    pthread_mutex_init(&queue->state.backlog.lock, NULL);
    if (create_resources(queue, problem))
        return queue;
    queue_free(queue);
    return NULL;
}

struct queue *queue_take(struct problem *problem) {
    struct queue *queue = atomic_exchange(&spare, NULL);
    deferred_work_restock();
    return queue ? queue : queue_new(problem);
}

void queues_restock(void) {
    struct problem ignored;
    if (!spare)
        spare = queue_new(&ignored);
}

void queue_refuse(struct queue *queue, const struct problem *problem) {
    struct queue_memory *memory = queue->state.memory;
    if (memory->refusal != 0)
        return;
    memcpy(memory->refusal_text, problem->text, strlen(problem->text) + 1);
    memory->refusal = problem->code;
}
