#include "daemon/store/store.h"

#include "daemon/base/endpoint.h"
#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "daemon/store/records.h"
#include "daemon/store/threads.h"
#include "daemon/store/writes.h"

enum { HIT_SAVE_DELAY_MS = 2000, MOST_TALLIED_BYTES = 32 << 20 };

struct tally {
    struct map_node node;
    struct list order;
    struct tally_key {
        struct entry_id id;
        uid_t user;
    } key;
    struct entry_use use; /* has a reference */
    uint64_t memory_clearings;
};

struct store_call {
    struct store_work work;
    store_done done;
    void *owner;

    struct request *request;
    struct entry *entry;
    struct buffer ids, uses;
    uint64_t unwritten_bytes;
    bool proves_writing;
    struct import_order import;

    struct store_result result;
    struct buffer damaged_ids;
};

#define CALL_OF(pointer) CONTAINER_OF(pointer, struct store_call, work)

static void finish_call(struct task *task);

static void set_problem(struct store *store, const char *reason) {
    char *problem =
        reason ? must_format("the store in %s is not keeping entries: %s", store->directory, reason)
               : NULL;
    if (problem && (!store->problem || strcmp(problem, store->problem) != 0))
        log_line(LOG_WARNING, "%s", problem);
    else if (!problem && store->problem)
        log_line(LOG_INFO, "the store keeps entries again");
    free(store->problem);
    store->problem = problem;
}

const char *store_problem(const struct store *store) {
    return store->problem;
}

const char *store_refusal(const struct store *store) {
    return store->refusal;
}

static struct store_call *call_new(uid_t user, store_done done, void *owner) {
    struct store_call *call = must_alloc(sizeof *call);
    call->work.task.user = user;
    call->done = done;
    call->owner = owner;
    return call;
}

static void call_free(struct store_call *call) {
    request_unref(call->request);
    entry_unref(call->entry);
    entries_free(&call->result.entries);
    buffer_free(&call->result.explanation);
    for (size_t at = 0; at < call->uses.size; at += sizeof(struct entry_use))
        entry_unref(((struct entry_use *)(call->uses.data + at))->entry);
    buffer_free(&call->uses);
    buffer_free(&call->ids);
    buffer_free(&call->damaged_ids);
    free((void *)call->import.entries.data);
    toolchain_copy_free(&call->import.toolchain);
    store_work_free(&call->work);
    free(call);
}

static struct store_call *submit(struct store *store, enum store_side side, struct store_call *call,
                                 void (*perform)(struct store_work *, struct store_context *)) {
    must_span(&call->ids);
    must_span(&call->uses);
    store_submit(store, side, &call->work, perform, finish_call);
    return call;
}

static void perform_write_off(struct store_work *work, struct store_context *context) {
    write_off_damaged(context, buffer_span(&CALL_OF(work)->ids));
}

static void finish_call(struct task *task) {
    struct store_call *call = CALL_OF(CONTAINER_OF(task, struct store_work, task));
    struct store_work *work = &call->work;
    struct store *store = work->store;
    if (work->degraded_reason.size > 0)
        set_problem(store, buffer_text(&work->degraded_reason));
    else if (work->problem.size > 0 && !work->found_ruin && !work->was_refused)
        set_problem(store, buffer_text(&work->problem));
    else if (call->proves_writing && !work->was_refused)
        set_problem(store, NULL);
    if (call->entry) {
        free(store->refusal);
        store->refusal = work->was_refused ? must_copy(buffer_span(&work->problem)) : NULL;
        store->unwritten_bytes = call->entry->body.size;
    }
    if (call->damaged_ids.size > 0) {
        log_line(LOG_WARNING, "dropping a damaged entry from the store; it will be compiled again");
        struct store_call *drop = call_new(task->user, NULL, NULL);
        drop->ids = buffer_take(&call->damaged_ids);
        submit(store, STORE_WRITER, drop, perform_write_off);
    }
    call->result.problem = buffer_span(&work->problem);
    if (call->done)
        call->done(call->owner, &call->result);
    call_free(call);
}

void store_cancel(struct store_call *call) {
    if (!call)
        return;
    call->done = NULL;
    if (!call->entry && task_withdraw(&call->work.task))
        call_free(call);
}

static void perform_find(struct store_work *work, struct store_context *context) {
    struct store_call *call = CALL_OF(work);
    records_find(context->database, call->request->key, buffer_span(&call->request->canonical),
                 buffer_span(&call->ids), &call->result.entries, &call->damaged_ids);
}

struct store_call *store_find(struct store *store, uid_t user, struct request *request,
                              struct span skipped_ids, store_done done, void *owner) {
    struct store_call *call = call_new(user, done, owner);
    call->request = request_ref(request);
    buffer_append(&call->ids, skipped_ids);
    return submit(store, STORE_READER, call, perform_find);
}

static void perform_load(struct store_work *work, struct store_context *context) {
    struct store_call *call = CALL_OF(work);
    struct entry *entry = records_load(context->database, (const struct entry_id *)call->ids.data,
                                       &call->damaged_ids);
    if (entry)
        entries_push(&call->result.entries, entry);
}

struct store_call *store_load(struct store *store, uid_t user, const struct entry_id *id,
                              store_done done, void *owner) {
    struct store_call *call = call_new(user, done, owner);
    buffer_append(&call->ids, BYTES_OF(*id));
    return submit(store, STORE_READER, call, perform_load);
}

static void perform_explain(struct store_work *work, struct store_context *context) {
    struct store_call *call = CALL_OF(work);
    SCOPED_BUFFER(requests);
    records_list_requests(context->database, work->task.user, call->request->label.name, &requests);
    call->request->kind->operations->explain_miss(call->request, buffer_span(&requests),
                                                  &call->result.explanation);
}

/* On the writer's side, as it reads much and no hit may wait for it. */
struct store_call *store_explain(struct store *store, uid_t user, struct request *request,
                                 store_done done, void *owner) {
    struct store_call *call = call_new(user, done, owner);
    call->request = request_ref(request);
    return submit(store, STORE_WRITER, call, perform_explain);
}

static void perform_count(struct store_work *work, struct store_context *context) {
    struct store_totals *totals = &CALL_OF(work)->result.totals;
    totals->all = catalog_share(context->database, EVERY_USER);
    totals->own = catalog_share(context->database, work->task.user);
    totals->disk_bytes = store_file_bytes(context->file);
    totals->free_bytes = free_bytes_at(work->store->directory);
    totals->ruins = store_file_ruins(context->file, &totals->ruined_bytes);
    totals->network_file_system = network_file_system_of(work->store->directory);
    totals->is_open_to_others = folder_is_open_to_others(work->store->directory);
}

static void perform_retry_and_count(struct store_work *work, struct store_context *context) {
    CALL_OF(work)->proves_writing = space_try_writing(context, CALL_OF(work)->unwritten_bytes);
    perform_count(work, context);
}

/* Whoever has applied the cure wants to hear that it worked. */
struct store_call *store_count(struct store *store, uid_t user, store_done done, void *owner) {
    struct store_call *call = call_new(user, done, owner);
    call->result.totals.free_bytes = UINT64_MAX;
    call->unwritten_bytes = store->unwritten_bytes;
    return store->problem ? submit(store, STORE_WRITER, call, perform_retry_and_count)
                          : submit(store, STORE_READER, call, perform_count);
}

static void perform_put(struct store_work *work, struct store_context *context) {
    write_entry(context, CALL_OF(work)->entry, work->task.user);
}

static void perform_import(struct store_work *work, struct store_context *context) {
    struct store_call *call = CALL_OF(work);
    transfer_import(context, &call->import, &call->result.imported);
}

struct store_call *store_import(struct store *store, uid_t user, struct import_order order,
                                store_done done, void *owner) {
    struct store_call *call = call_new(user, done, owner);
    call->import = order;
    call->import.entries.data = must_copy(order.entries);
    return submit(store, STORE_WRITER, call, perform_import);
}

static void perform_note_uses(struct store_work *work, struct store_context *context) {
    write_uses(context, buffer_span(&CALL_OF(work)->uses));
}

/* What was removed since the hit must not come back. */
void store_save_hits(struct store *store, uid_t user) {
    if (list_is_empty(&store->tallies))
        return;
    struct store_call *call = call_new(user, NULL, NULL);
    store_sync_memory(store);
    list_for_each (item, &store->tallies) {
        struct tally *tally = CONTAINER_OF(item, struct tally, order);
        tally->use.is_renewed = tally->memory_clearings == store->memory->clearings;
        buffer_append(&call->uses, span_of(&tally->use, sizeof tally->use));
    }
    map_clear(&store->unsaved_hits, map_node_free);
    list_init(&store->tallies);
    store->tallied_bytes = 0;
    submit(store, STORE_WRITER, call, perform_note_uses);
}

static void save_hits(void *owner) {
    store_save_hits(owner, 0);
}

struct store_call *store_put(struct store *store, uid_t user, struct entry *entry, store_done done,
                             void *owner) {
    store_save_hits(store, user); /* eviction goes by them */
    struct store_call *call = call_new(user, done, owner);
    call->entry = entry_ref(entry);
    call->work.is_repeated = true;
    call->proves_writing = entry->kind == ENTRY_MODULE; /* an error may be skipped in silence */
    return submit(store, STORE_WRITER, call, perform_put);
}

void store_add_holder(struct store *store, struct entry *entry, uid_t user) {
    if (!entry_add_holder(entry, user))
        return;
    struct store_call *call = call_new(user, NULL, NULL);
    struct entry_use use = {.entry = entry_ref(entry), .user = user, .is_renewed = true};
    buffer_append(&call->uses, span_of(&use, sizeof use));
    submit(store, STORE_WRITER, call, perform_note_uses);
}

void store_note_hits(struct store *store, struct entry *entry, uid_t user, uint64_t hits) {
    store_add_holder(store, entry, user);
    struct tally_key key = {entry->id, user};
    struct tally *tally = (struct tally *)map_find(&store->unsaved_hits, span_of(&key, sizeof key));
    if (!tally) {
        if (list_is_empty(&store->tallies))
            timer_start(store->save_timer, HIT_SAVE_DELAY_MS);
        tally = must_alloc(sizeof *tally);
        tally->key = key;
        tally->use = (struct entry_use){.entry = entry_ref(entry), .user = user};
        map_insert(&store->unsaved_hits, &tally->node, span_of(&tally->key, sizeof key));
        list_append(&store->tallies, &tally->order);
    }
    tally->memory_clearings = store->memory->clearings;
    tally->use.hits += hits;
    /* The tallies keep their entries alive, outside the memory cache's bound. */
    store->tallied_bytes += tally->use.hits == hits ? entry->request.size + entry->body.size : 0;
    if (store->tallied_bytes > MOST_TALLIED_BYTES)
        store_save_hits(store, user);
}

static void perform_nothing(struct store_work *work, struct store_context *context) {
    (void)work;
    (void)context;
}

void store_sync_memory(struct store *store) {
    if (!generation_has_changed(&store->generation))
        return;
    memory_cache_clear(store->memory);
    generation_acknowledge(&store->generation, store->directory);
    /* A deleted store takes its room on the disk until every connection has left it. */
    for (int side = 0; side < STORE_SIDES; side++)
        submit(store, side, call_new(0, NULL, NULL), perform_nothing);
}

void store_sync_memory_for_requests(struct store *store) {
    if (endpoints_were_read_since(&store->look_mark))
        store_sync_memory(store);
}

int store_watch_fd(const struct store *store) {
    return store->generation.anchor < 0 ? -1 : store->generation.watch;
}

static void perform_tidy(struct store_work *work, struct store_context *context) {
    (void)work;
    space_tidy(context);
}

struct store *store_open(const char *directory, struct store_bounds bounds,
                         struct memory_cache *memory) {
    struct store *store = must_alloc(sizeof *store);
    store->directory = must_copy(span_text(directory));
    store->bounds = bounds;
    store->memory = memory;
    store->save_timer = timer_new(save_hits, store);
    list_init(&store->tallies);
    for (size_t side = 0; side < STORE_SIDES; side++) {
        work_queue_init(&store->sides[side].work_queue);
        store_file_init(&store->sides[side].file, store->directory,
                        bounds.max_bytes >= LEAST_STORE_BYTES);
    }
    store_file_refresh(&store->sides[STORE_WRITER].file);
    store_file_refresh(&store->sides[STORE_READER].file);
    /* A later connection would share the others' mapping of the index, without knowing whether
     * the file is still that long. */
    store_file_refresh(&store->sides[STORE_SCANNER].file);
    generation_open(&store->generation, directory);
    if (network_file_system_of(directory))
        log_line(LOG_WARNING, NETWORK_STORE_WARNING, network_file_system_of(directory));
    if (folder_is_open_to_others(directory))
        log_line(LOG_WARNING, OPEN_STORE_WARNING);
    submit(store, STORE_WRITER, call_new(0, NULL, NULL), perform_tidy);
    return store;
}

void store_stop(struct store *store) {
    store->is_stopping = true;
    save_hits(store);
    timer_free(store->save_timer);
}

void store_free(struct store *store) {
    for (size_t side = 0; side < STORE_SIDES; side++)
        store_file_free(&store->sides[side].file);
    generation_close(&store->generation);
    free(store->directory);
    free(store->problem);
    free(store->refusal);
    free(store);
}
