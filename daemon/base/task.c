#include "daemon/base/task.h"

struct queue {
    struct list node;
    uid_t user;
    struct list tasks;
};

static void start_next(struct lane *lane);

static void on_thread(uv_work_t *work) {
    struct lane *lane = CONTAINER_OF(work, struct lane, work);
    lane->running->run(lane->running);
}

static void on_loop(uv_work_t *work, int status) {
    (void)status;
    struct lane *lane = CONTAINER_OF(work, struct lane, work);
    struct task *task = lane->running;
    start_next(lane);
    task->finish(task);
}

static struct task *take_turn(struct lane *lane) {
    for (struct list *item; (item = list_pop(&lane->queues));) {
        struct queue *queue = CONTAINER_OF(item, struct queue, node);
        struct list *first = list_pop(&queue->tasks);
        if (first) {
            list_append(&lane->queues, item);
            return CONTAINER_OF(first, struct task, node);
        }
        free(queue);
    }
    return NULL;
}

static void start_next(struct lane *lane) {
    lane->running = take_turn(lane);
    if (lane->running)
        uv_queue_work(uv_default_loop(), &lane->work, on_thread, on_loop);
}

void lane_init(struct lane *lane) {
    lane->running = NULL;
    list_init(&lane->queues);
}

static struct queue *queue_of(struct lane *lane, uid_t user) {
    list_for_each (item, &lane->queues) {
        if (CONTAINER_OF(item, struct queue, node)->user == user)
            return CONTAINER_OF(item, struct queue, node);
    }
    struct queue *queue = must_alloc(sizeof *queue);
    queue->user = user;
    list_init(&queue->tasks);
    list_append(&lane->queues, &queue->node);
    return queue;
}

void lane_submit(struct lane *lane, struct task *task, void (*run)(struct task *),
                 void (*finish)(struct task *)) {
    task->run = run;
    task->finish = finish;
    list_append(&queue_of(lane, task->user)->tasks, &task->node);
    if (!lane->running)
        start_next(lane);
}

bool task_withdraw(struct task *task) {
    bool is_waiting = !list_is_empty(&task->node);
    list_remove(&task->node);
    return is_waiting;
}
