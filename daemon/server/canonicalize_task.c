#include "daemon/server/canonicalize_task.h"

#include "daemon/kinds/kinds.h"

struct canonicalize_task {
    struct task task;
    struct buffer payload, *lender;
    struct request_context context;
    struct toolchain *toolchain;
    canonicalize_task_done done; /* NULL once cancelled */
    void *owner;

    struct request *request;
    enum failure failure;
    struct buffer problem;
};

static void run(struct task *task) {
    struct canonicalize_task *canonicalize_task =
        CONTAINER_OF(task, struct canonicalize_task, task);
    canonicalize_task->request =
        request_new(must_span(&canonicalize_task->payload), &canonicalize_task->context,
                    &canonicalize_task->failure, &canonicalize_task->problem);
}

static void finish(struct task *task) {
    struct canonicalize_task *canonicalize_task =
        CONTAINER_OF(task, struct canonicalize_task, task);
    if (canonicalize_task->done) {
        *canonicalize_task->lender = buffer_take(&canonicalize_task->payload);
        canonicalize_task->done(canonicalize_task->owner, canonicalize_task->request,
                                canonicalize_task->failure,
                                buffer_text(&canonicalize_task->problem));
    } else {
        request_unref(canonicalize_task->request);
    }
    toolchain_unref(canonicalize_task->toolchain);
    buffer_free(&canonicalize_task->payload);
    buffer_free(&canonicalize_task->problem);
    free(canonicalize_task);
}

struct canonicalize_task *canonicalize_task_start(struct work_queue *work_queue,
                                                  struct buffer *payload,
                                                  struct request_context context,
                                                  struct toolchain *toolchain,
                                                  canonicalize_task_done done, void *owner) {
    struct canonicalize_task *canonicalize_task = must_alloc(sizeof *canonicalize_task);
    *canonicalize_task = (struct canonicalize_task){.task.user = context.user,
                                                    .payload = buffer_take(payload),
                                                    .lender = payload,
                                                    .context = context,
                                                    .toolchain = toolchain_ref(toolchain),
                                                    .done = done,
                                                    .owner = owner};
    work_queue_submit(work_queue, &canonicalize_task->task, run, finish);
    return canonicalize_task;
}

void canonicalize_task_cancel(struct canonicalize_task *canonicalize_task) {
    if (!canonicalize_task)
        return;
    canonicalize_task->done = NULL;
    if (task_withdraw(&canonicalize_task->task))
        finish(&canonicalize_task->task);
}
