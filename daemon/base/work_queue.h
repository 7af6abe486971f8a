/*
 * Work done off the loop thread. A lane runs its tasks one at a time, so it can own something that
 * is not thread-safe, and a slow lane never holds up another. Users take turns in it, and the tasks
 * of one user run in order.
 */
#pragma once

#include <uv.h>

#include "daemon/base/alloc.h"
#include "util/list.h"

/* libuv's pool needs a thread for each lane that can be busy at once. */
#define WORK_QUEUE_THREADS "9"

struct task {
    uid_t user;                    /* whose turn it takes; set it before submitting */
    void (*run)(struct task *);    /* on another thread */
    void (*finish)(struct task *); /* on the loop afterwards; it may free the task */
    struct list node;
};

/* Must outlive its tasks: close the loop before freeing it. */
struct work_queue {
    uv_work_t work;
    struct task *running;
    struct list queues; /* one for each user who has waited since their last turn */
};

void work_queue_init(struct work_queue *work_queue);
void work_queue_submit(struct work_queue *work_queue, struct task *task, void (*run)(struct task *),
                       void (*finish)(struct task *));

/* True if the task had not started. It then never does, and is not finished either. */
bool task_withdraw(struct task *task);
