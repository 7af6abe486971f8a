#include "daemon/server/canonicalize_task.h"

#include "daemon/kinds/kinds.h"

struct canonicalize_task {
    struct task base;
    struct buffer payload, *owners_payload;
    struct request_context context;
    struct toolchain *toolchain;
    canonicalized_callback done; /* NULL once cancelled */
    void *owner;

    struct request *request;
    enum failure failure;
    struct buffer problem;
};

static void run(struct task *base) {
    struct canonicalize_task *task = CONTAINER_OF(base, struct canonicalize_task, base);
    task->request =
        request_new(must_span(&task->payload), &task->context, &task->failure, &task->problem);
}

static void finish(struct task *base) {
    struct canonicalize_task *task = CONTAINER_OF(base, struct canonicalize_task, base);
    if (task->done) {
        *task->owners_payload = buffer_take(&task->payload);
        task->done(task->owner, task->request, task->failure, buffer_text(&task->problem));
    } else {
        request_unref(task->request);
    }
    toolchain_unref(task->toolchain);
    buffer_free(&task->payload);
    buffer_free(&task->problem);
    free(task);
}

struct canonicalize_task *canonicalize_task_start(struct work_queue *queue, struct buffer *payload,
                                                  struct request_context context,
                                                  struct toolchain *toolchain,
                                                  canonicalized_callback done, void *owner) {
    struct canonicalize_task *task = must_alloc(sizeof *task);
    *task = (struct canonicalize_task){.base.user = context.user,
                                       .payload = buffer_take(payload),
                                       .owners_payload = payload,
                                       .context = context,
                                       .toolchain = toolchain_ref(toolchain),
                                       .done = done,
                                       .owner = owner};
    work_queue_submit(queue, &task->base, run, finish);
    return task;
}

void canonicalize_task_cancel(struct canonicalize_task *task) {
    if (!task)
        return;
    task->done = NULL;
    if (task_withdraw(&task->base))
        finish(&task->base);
}
