#include "daemon/base/work_queue.h"

#include <assert.h>

/* The waiting tasks of one user. */
struct user_queue {
    struct list node;
    uid_t user;
    struct list tasks;
};

static void start_next(struct work_queue *work_queue);

static void on_thread(uv_work_t *work) {
    struct work_queue *work_queue = CONTAINER_OF(work, struct work_queue, work);
    work_queue->running->run(work_queue->running);
}

static void on_loop(uv_work_t *work, int status) {
    (void)status;
    struct work_queue *work_queue = CONTAINER_OF(work, struct work_queue, work);
    struct task *task = work_queue->running;
    assert(task);
    start_next(work_queue);
    task->finish(task);
}

static struct task *take_turn(struct work_queue *work_queue) {
    for (struct list *item; (item = list_pop(&work_queue->queues));) {
        struct user_queue *queue = CONTAINER_OF(item, struct user_queue, node);
        struct list *first = list_pop(&queue->tasks);
        if (first) {
            list_append(&work_queue->queues, item);
            return CONTAINER_OF(first, struct task, node);
        }
        free(queue);
    }
    return NULL;
}

static void start_next(struct work_queue *work_queue) {
    work_queue->running = take_turn(work_queue);
    if (work_queue->running)
        uv_queue_work(uv_default_loop(), &work_queue->work, on_thread, on_loop);
}

void work_queue_init(struct work_queue *work_queue) {
    work_queue->running = NULL;
    list_init(&work_queue->queues);
}

static struct user_queue *queue_of(struct work_queue *work_queue, uid_t user) {
    list_for_each (item, &work_queue->queues) {
        if (CONTAINER_OF(item, struct user_queue, node)->user == user)
            return CONTAINER_OF(item, struct user_queue, node);
    }
    struct user_queue *queue = must_alloc(sizeof *queue);
    queue->user = user;
    list_init(&queue->tasks);
    list_append(&work_queue->queues, &queue->node);
    return queue;
}

void work_queue_submit(struct work_queue *work_queue, struct task *task, void (*run)(struct task *),
                       void (*finish)(struct task *)) {
    task->run = run;
    task->finish = finish;
    list_append(&queue_of(work_queue, task->user)->tasks, &task->node);
    if (!work_queue->running)
        start_next(work_queue);
}

bool task_withdraw(struct task *task) {
    bool is_waiting = !list_is_empty(&task->node);
    list_remove(&task->node);
    return is_waiting;
}
