#include "daemon/store/threads.h"

static void perform_once(struct store_work *work) {
    struct store *store = work->store;
    struct store_file *file = &store->sides[work->side].file;
    struct store_context context = {.file = file,
                                    .database = &file->database,
                                    .bounds = store->bounds,
                                    .is_stopping = &store->is_stopping};
    bool is_open = store_file_refresh(file);
    if (is_open && work->side == STORE_WRITER)
        space_measure_disk(&context);
    if (is_open)
        work->perform(work, &context);
    work->found_ruin = is_open && store_file_recover(file);
    work->was_refused = context.has_refused;
    store_work_free(work);
    work->problem = buffer_take(&file->database.problem);
    buffer_append(&work->degraded_reason, buffer_span(&file->degraded_reason));
    if (!is_open)
        buffer_append(&work->problem, buffer_span(&file->degraded_reason));
    if (work->found_ruin)
        store_file_refresh(file);
}

static void run(struct task *task) {
    struct store_work *work = CONTAINER_OF(task, struct store_work, task);
    perform_once(work);
    if (work->found_ruin && work->is_repeated)
        perform_once(work);
}

void store_submit(struct store *store, enum store_side side, struct store_work *work,
                  void (*perform)(struct store_work *, struct store_context *),
                  void (*finish)(struct task *)) {
    work->store = store;
    work->side = side;
    work->perform = perform;
    work_queue_submit(&store->sides[side].work_queue, &work->task, run, finish);
}

void store_work_free(struct store_work *work) {
    buffer_free(&work->problem);
    buffer_free(&work->degraded_reason);
}
