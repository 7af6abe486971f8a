/* Making a queue takes milliseconds, most of them to pin its memory, so one is kept ready. */
#include <errno.h>

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/driver.h"
#include "daemon/executor/queue.h"

static _Atomic(struct queue *) spare;

void queue_free(struct queue *queue) {
    if (!queue)
        return;
    for (size_t i = 0; i < COUNT_OF(queue->timer_events); i++) {
        if (queue->timer_events[i])
            cuda.cuEventDestroy_v2(queue->timer_events[i]);
    }

    pinned_release(queue->pinned);
    fd_close(&queue->memory_fd);
    free(queue);
}

static bool equip(struct queue *queue, struct problem *problem) {
    queue->memory_fd = shared_memory_create("kcache-queue", sizeof *queue->memory);
    if (queue->memory_fd < 0)
        return REFUSE(problem, FAILURE_LIMIT, "the executor has no room for another queue: %s",
                      strerror(errno));
    queue->pinned = pinned_new(queue->memory_fd, sizeof *queue->memory, problem);
    if (!queue->pinned)
        return false;
    queue->memory = (struct queue_memory *)queue->pinned->start;
    queue->backlog.progress = (_Atomic uint32_t *)queue->pinned->own_page;
    int result =
        cuda.cuMemHostGetDevicePointer_v2(&queue->progress_address, queue->pinned->own_page, 0);

    for (size_t i = 0; result == 0 && i < COUNT_OF(queue->timer_events); i++)
        result = cuda.cuEventCreate(&queue->timer_events[i], 0);
    return driver_did(result, "make a queue", problem);
}

static struct queue *queue_new(struct problem *problem) {
    struct queue *queue = must_alloc(sizeof *queue);
    pthread_mutex_init(&queue->backlog.lock, NULL);
    if (equip(queue, problem))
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
