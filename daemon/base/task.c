#include "daemon/base/task.h"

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

static void start_next(struct lane *lane) {
    struct list *next = list_pop(&lane->waiting);
    lane->running = next ? CONTAINER_OF(next, struct task, node) : NULL;
    if (lane->running)
        uv_queue_work(uv_default_loop(), &lane->work, on_thread, on_loop);
}

void lane_init(struct lane *lane) {
    lane->running = NULL;
    list_init(&lane->waiting);
}

void lane_submit(struct lane *lane, struct task *task, void (*run)(struct task *),
                 void (*finish)(struct task *)) {
    task->run = run;
    task->finish = finish;
    list_append(&lane->waiting, &task->node);
    if (!lane->running)
        start_next(lane);
}
