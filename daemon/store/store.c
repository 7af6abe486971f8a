#include "daemon/store/store.h"

#include "daemon/base/log.h"
#include "daemon/base/task.h"
#include "daemon/base/timer.h"
#include "daemon/cache/explain.h"
#include "proto/io.h"

enum { HIT_SAVE_DELAY_MS = 2000 };

struct side {
    struct lane lane;
    struct database database;
};

struct store {
    char *directory;
    uint64_t max_bytes;
    bool is_usable;
    struct side reader, writer;
    char *problem;
    struct map unsaved_hits; /* of struct tally */
    struct list tallies;
    struct timer *save_timer;
};

struct tally {
    struct map_node node;
    struct list order;
    struct entry_use use;
};

struct store_call {
    struct task task;
    struct store *store;
    struct side *side;
    void (*perform)(struct store_call *, struct database *);
    store_done done;
    void *owner;

    struct request *request;
    struct entry *entry;
    uid_t holder;
    struct buffer items; /* ids or uses */

    struct store_result result;
    struct buffer damaged_ids;
    struct buffer problem;
};

static void finish_call(struct task *task);

static void set_problem(struct store *store, const char *reason) {
    char *problem =
        reason ? must_format("the store in %s is not keeping entries: %s", store->directory, reason)
               : NULL;
    if (problem && (!store->problem || strcmp(problem, store->problem) != 0))
        log_line(LOG_WARNING, "%s", problem);
    free(store->problem);
    store->problem = problem;
}

const char *store_problem(const struct store *store) {
    return store->problem;
}

static struct store_call *call_new(store_done done, void *owner) {
    struct store_call *call = must_alloc(sizeof *call);
    call->done = done;
    call->owner = owner;
    return call;
}

static void run_call(struct task *task) {
    struct store_call *call = CONTAINER_OF(task, struct store_call, task);
    if (!call->store->is_usable)
        return;
    call->perform(call, &call->side->database);
    call->problem = buffer_take(&call->side->database.problem);
}

static struct store_call *submit(struct store *store, struct side *side, struct store_call *call,
                                 void (*perform)(struct store_call *, struct database *)) {
    must_span(&call->items);
    call->store = store;
    call->side = side;
    call->perform = perform;
    lane_submit(&side->lane, &call->task, run_call, finish_call);
    return call;
}

static void perform_drop(struct store_call *call, struct database *database) {
    records_drop(database, buffer_span(&call->items));
}

static void finish_call(struct task *task) {
    struct store_call *call = CONTAINER_OF(task, struct store_call, task);
    struct store *store = call->store;
    if (call->problem.size > 0)
        set_problem(store, buffer_text(&call->problem));
    else if (call->entry && store->is_usable)
        set_problem(store, NULL);
    if (call->damaged_ids.size > 0) {
        log_line(LOG_WARNING, "dropping a damaged entry from the store; it will be compiled again");
        struct store_call *drop = call_new(NULL, NULL);
        drop->items = buffer_take(&call->damaged_ids);
        submit(store, &store->writer, drop, perform_drop);
    }
    if (call->done)
        call->done(call->owner, &call->result);
    request_unref(call->request);
    entry_unref(call->entry);
    entries_free(&call->result.entries);
    buffer_free(&call->result.explanation);
    buffer_free(&call->items);
    buffer_free(&call->problem);
    free(call);
}

void store_cancel(struct store_call *call) {
    if (call)
        call->done = NULL;
}

static void perform_find(struct store_call *call, struct database *database) {
    records_find(database, call->request->key, buffer_span(&call->request->canonical),
                 buffer_span(&call->items), &call->result.entries, &call->damaged_ids);
}

struct store_call *store_find(struct store *store, struct request *request, struct span skipped_ids,
                              store_done done, void *owner) {
    struct store_call *call = call_new(done, owner);
    call->request = request_ref(request);
    buffer_append(&call->items, skipped_ids);
    return submit(store, &store->reader, call, perform_find);
}

static void perform_load(struct store_call *call, struct database *database) {
    struct entry *entry =
        records_load(database, (const struct entry_id *)call->items.data, &call->damaged_ids);
    if (entry)
        entries_push(&call->result.entries, entry);
}

struct store_call *store_load(struct store *store, const struct entry_id *id, store_done done,
                              void *owner) {
    struct store_call *call = call_new(done, owner);
    buffer_append(&call->items, BYTES_OF(*id));
    return submit(store, &store->reader, call, perform_load);
}

static void perform_explain(struct store_call *call, struct database *database) {
    SCOPED_BUFFER(requests);
    records_list_requests(database, call->holder, call->request->job.name, &requests);
    explain_request(&call->request->job, buffer_span(&requests), &call->result.explanation);
}

/* On the writer's side, as it reads much and no hit may wait for it. */
struct store_call *store_explain(struct store *store, struct request *request, uid_t user,
                                 store_done done, void *owner) {
    struct store_call *call = call_new(done, owner);
    call->request = request_ref(request);
    call->holder = user;
    return submit(store, &store->writer, call, perform_explain);
}

static void perform_count(struct store_call *call, struct database *database) {
    call->result.totals = records_totals(database);
}

struct store_call *store_count(struct store *store, store_done done, void *owner) {
    return submit(store, &store->reader, call_new(done, owner), perform_count);
}

static void perform_put(struct store_call *call, struct database *database) {
    records_put(database, call->entry, call->holder, call->store->max_bytes);
}

static void perform_note_uses(struct store_call *call, struct database *database) {
    records_note_uses(database, buffer_span(&call->items));
}

static void save_hits(void *owner) {
    struct store *store = owner;
    if (list_is_empty(&store->tallies))
        return;
    struct store_call *call = call_new(NULL, NULL);
    list_for_each (item, &store->tallies) {
        const struct entry_use *use = &CONTAINER_OF(item, struct tally, order)->use;
        buffer_append(&call->items, span_of(use, sizeof *use));
    }
    map_clear(&store->unsaved_hits, map_node_free);
    list_init(&store->tallies);
    submit(store, &store->writer, call, perform_note_uses);
}

struct store_call *store_put(struct store *store, struct entry *entry, uid_t holder,
                             store_done done, void *owner) {
    save_hits(store); /* eviction goes by them */
    struct store_call *call = call_new(done, owner);
    call->entry = entry_ref(entry);
    call->holder = holder;
    return submit(store, &store->writer, call, perform_put);
}

void store_add_holder(struct store *store, struct entry *entry, uid_t user) {
    if (!entry_add_holder(entry, user))
        return;
    struct store_call *call = call_new(NULL, NULL);
    struct entry_use use = {.id = entry->id, .user = user};
    buffer_append(&call->items, span_of(&use, sizeof use));
    submit(store, &store->writer, call, perform_note_uses);
}

void store_note_use(struct store *store, const struct entry *entry) {
    struct tally *tally = (struct tally *)map_find(&store->unsaved_hits, BYTES_OF(entry->id));
    if (!tally) {
        if (list_is_empty(&store->tallies))
            timer_start(store->save_timer, HIT_SAVE_DELAY_MS);
        tally = must_alloc(sizeof *tally);
        tally->use.id = entry->id;
        map_insert(&store->unsaved_hits, &tally->node, BYTES_OF(tally->use.id));
        list_append(&store->tallies, &tally->order);
    }
    tally->use.hits++;
}

static bool open_side(struct store *store, struct side *side) {
    if (database_open(&side->database, store->directory))
        return true;
    set_problem(store, buffer_text(&side->database.problem));
    return false;
}

struct store *store_open(const char *directory, uint64_t max_bytes) {
    struct store *store = must_alloc(sizeof *store);
    store->directory = must_copy(span_text(directory));
    store->max_bytes = max_bytes;
    store->save_timer = timer_new(save_hits, store);
    list_init(&store->tallies);
    lane_init(&store->reader.lane);
    lane_init(&store->writer.lane);
    int result = directory_create(directory);
    if (result < 0)
        set_problem(store, strerror(-result));
    else
        store->is_usable = open_side(store, &store->writer) && open_side(store, &store->reader);
    return store;
}

void store_stop(struct store *store) {
    save_hits(store);
    timer_free(store->save_timer);
}

void store_free(struct store *store) {
    database_close(&store->reader.database);
    database_close(&store->writer.database);
    free(store->directory);
    free(store->problem);
    free(store);
}
