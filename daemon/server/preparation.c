#include "daemon/server/preparation.h"

struct preparation {
    struct task task;
    struct buffer payload, *lender;
    struct request_context context;
    struct toolchain *toolchain;
    preparation_done done; /* NULL once cancelled */
    void *owner;

    struct request *request;
    enum failure failure;
    struct buffer problem;
};

static void run(struct task *task) {
    struct preparation *preparation = CONTAINER_OF(task, struct preparation, task);
    preparation->request = request_new(must_span(&preparation->payload), &preparation->context,
                                       &preparation->failure, &preparation->problem);
}

static void finish(struct task *task) {
    struct preparation *preparation = CONTAINER_OF(task, struct preparation, task);
    if (preparation->done) {
        *preparation->lender = buffer_take(&preparation->payload);
        preparation->done(preparation->owner, preparation->request, preparation->failure,
                          buffer_text(&preparation->problem));
    } else {
        request_unref(preparation->request);
    }
    toolchain_unref(preparation->toolchain);
    buffer_free(&preparation->payload);
    buffer_free(&preparation->problem);
    free(preparation);
}

struct preparation *preparation_start(struct lane *lane, struct buffer *payload,
                                      struct request_context context, struct toolchain *toolchain,
                                      preparation_done done, void *owner) {
    struct preparation *preparation = must_alloc(sizeof *preparation);
    *preparation = (struct preparation){.task.user = context.user,
                                        .payload = buffer_take(payload),
                                        .lender = payload,
                                        .context = context,
                                        .toolchain = toolchain_ref(toolchain),
                                        .done = done,
                                        .owner = owner};
    lane_submit(lane, &preparation->task, run, finish);
    return preparation;
}

void preparation_cancel(struct preparation *preparation) {
    if (!preparation)
        return;
    preparation->done = NULL;
    if (task_withdraw(&preparation->task))
        finish(&preparation->task);
}
