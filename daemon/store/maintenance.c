#include "daemon/store/maintenance.h"

#include <inttypes.h>

#include "daemon/base/process.h"
#include "daemon/store/records.h"
#include "daemon/store/schema.h"
#include "daemon/store/threads.h"
#include "daemon/store/writes.h"
#include "util/io.h"
#include "util/text.h"

enum { STEP_US = 20 * 1000, STEP_BYTES = 256 << 10 };

enum stage {
    CATCHING_UP,
    CHOOSING,
    READING,
    EXPORTING,
    CHANGING,
    SHRINKING,
    CHECKING_FILE,
    MENDING,
    DONE
};

struct maintenance {
    struct store_work work;
    const struct maintenance_events *events;
    void *owner;
    bool is_at_work;
    atomic_bool is_abandoned;

    struct buffer payload;
    struct manage_message order; /* points into `payload` */
    int64_t user;
    struct toolchain_copy toolchain;

    enum stage stage;
    struct buffer chosen;
    size_t next;
    struct buffer records, exported; /* of this step */
    struct buffer damaged_ids;
    struct maintenance_result result;
};

static const struct chosen *next_chosen(const struct maintenance *maintenance) {
    return maintenance->next < chosen_count(&maintenance->chosen)
               ? chosen_at(&maintenance->chosen, maintenance->next)
               : NULL;
}

static void count_done(struct maintenance *maintenance, const struct chosen *one) {
    maintenance->result.entries++;
    maintenance->result.bytes += one->size;
}

/* Being on the writer's side is all that it takes: the asker's earlier writes come first. */
static void catch_up(struct maintenance *maintenance, struct store_context *context) {
    (void)context;
    maintenance->stage = CHOOSING;
}

static int compare_chosen(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct entry_id));
}

static void drop_repeats(struct buffer *chosen) {
    struct chosen *all = (struct chosen *)chosen->data;
    size_t kept = 0;
    qsort(all, chosen_count(chosen), sizeof *all, compare_chosen);
    for (size_t i = 0; i < chosen_count(chosen); i++) {
        if (kept == 0 || compare_chosen(&all[kept - 1], &all[i]) != 0)
            all[kept++] = all[i];
    }
    chosen->size = kept * sizeof *all;
}

/* Another user's entry gets the same answer as none. */
static void choose_by_ids(struct maintenance *maintenance, struct database *database) {
    wire_for_each (digits, maintenance->order.ids) {
        size_t count =
            catalog_choose_by_id(database, maintenance->user, digits, &maintenance->chosen);
        if (count == 1 || database->problem.size > 0)
            continue;
        maintenance->result.failure = count ? FAILURE_INVALID : FAILURE_NOT_FOUND;
        database_fail(database,
                      count ? "several ids start with %.40s; give more of its digits"
                            : "you have no entry whose id starts with %.40s; see kcache list",
                      digits.data);
    }
    if (maintenance->chosen.size > 0)
        drop_repeats(&maintenance->chosen);
}

static void choose_by_filter(struct maintenance *maintenance, struct database *database) {
    struct manage_message filter = maintenance->order;
    bool is_down_to_size = filter.flags & MANAGE_DOWN_TO_SIZE;
    filter.order = is_down_to_size ? ORDER_EVICTION : filter.order;
    filter.flags = 0;
    catalog_choose(database, maintenance->user, &filter, &maintenance->chosen);
    struct chosen *all = (struct chosen *)maintenance->chosen.data;
    size_t count = chosen_count(&maintenance->chosen), kept = 0;
    uint64_t left = 0;
    bool spares = (maintenance->order.flags & MANAGE_SPARE_PINNED) &&
                  catalog_share(database, maintenance->user).pinned_bytes > 0;
    for (size_t i = 0; i < count; i++)
        left += all[i].size;
    for (size_t i = 0; i < count && !(is_down_to_size && left <= filter.size); i++) {
        if (spares && catalog_is_pinned(database, maintenance->user, &all[i].id)) {
            maintenance->result.spared++;
        } else {
            left -= all[i].size;
            all[kept++] = all[i];
        }
    }
    maintenance->chosen.size = kept * sizeof *all;
}

static void choose(struct maintenance *maintenance, struct store_context *context) {
    uint64_t action = maintenance->order.action;
    if (maintenance->order.ids.size > 0)
        choose_by_ids(maintenance, context->database);
    else
        choose_by_filter(maintenance, context->database);
    maintenance->stage = action == MANAGE_LIST || action == MANAGE_VERIFY ? READING
                         : action == MANAGE_EXPORT                        ? EXPORTING
                                                                          : CHANGING;
}

static void read_some(struct maintenance *maintenance, struct store_context *context) {
    bool verifies = maintenance->order.action == MANAGE_VERIFY;
    uint64_t end_us = monotonic_us() + STEP_US;
    for (const struct chosen *one; (one = next_chosen(maintenance)); maintenance->next++) {
        if (monotonic_us() > end_us || maintenance->records.size > STEP_BYTES)
            return;
        bool is_damaged =
            verifies && records_examine(context->database, &one->id) == RECORD_DAMAGED;
        if (is_damaged || !verifies)
            catalog_describe(context->database, maintenance->user, &one->id, &maintenance->records);
        if (is_damaged)
            buffer_append(&maintenance->damaged_ids, BYTES_OF(one->id));
        maintenance->result.damaged += is_damaged;
        count_done(maintenance, one);
    }
    maintenance->stage = !verifies                         ? DONE
                         : maintenance->user == EVERY_USER ? CHECKING_FILE
                                                           : MENDING;
}

static void export_some(struct maintenance *maintenance, struct store_context *context) {
    uid_t user =
        maintenance->user == EVERY_USER ? maintenance->work.task.user : (uid_t)maintenance->user;
    uint64_t end_us = monotonic_us() + STEP_US;
    for (const struct chosen *one; (one = next_chosen(maintenance)); maintenance->next++) {
        if (monotonic_us() > end_us || maintenance->exported.size > STEP_BYTES)
            return;
        enum export_result result =
            transfer_export(context->database, &one->id, user, maintenance->order.archs,
                            &maintenance->toolchain, &maintenance->exported);
        if (result == EXPORT_DONE)
            count_done(maintenance, one);
        maintenance->result.damaged += result == EXPORT_DAMAGED;
        maintenance->result.too_large += result == EXPORT_TOO_LARGE;
        maintenance->result.withheld += result == EXPORT_WITHHELD;
    }
    maintenance->stage = DONE;
}

/* Pinned entries are room that nobody else can have. */
static bool may_pin(struct maintenance *maintenance, struct store_context *context, uid_t user,
                    uint64_t size) {
    SCOPED_BUFFER(amount);
    uint64_t for_all = context->bounds.max_bytes / 4,
             for_one = user_is_privileged(user) ? for_all : for_all / 2;
    bool fits_all = user_is_privileged(user) ||
                    catalog_share(context->database, EVERY_USER).pinned_bytes + size <= for_all;
    if (fits_all && catalog_share(context->database, user).pinned_bytes + size <= for_one)
        return true;
    maintenance->result.failure = FAILURE_LIMIT;
    text_append_size(&amount, fits_all ? for_one : for_all);
    return database_fail(context->database,
                         "%s pinned entries are at their limit of %s, after %" PRIu64
                         " of these; unpin some, or raise kcached's --max-size",
                         fits_all ? "one user's" : "all users'", buffer_text(&amount),
                         maintenance->result.entries);
}

static bool change(struct maintenance *maintenance, struct store_context *context,
                   const struct chosen *one) {
    struct database *database = context->database;
    uid_t pinner =
        maintenance->user == EVERY_USER ? maintenance->work.task.user : (uid_t)maintenance->user;
    switch (maintenance->order.action) {
    case MANAGE_PIN:
        if (!catalog_is_pinned(database, pinner, &one->id) &&
            !may_pin(maintenance, context, pinner, one->size))
            return false;
        count_done(maintenance, one);
        return catalog_pin(database, pinner, &one->id);
    case MANAGE_UNPIN:
        if (catalog_is_pinned(database, maintenance->user, &one->id))
            count_done(maintenance, one);
        return catalog_unpin(database, maintenance->user, &one->id);
    default:
        if ((maintenance->order.flags & MANAGE_SPARE_PINNED) &&
            catalog_is_pinned(database, maintenance->user, &one->id)) {
            maintenance->result.spared++; /* since it was chosen */
            return true;
        }
        count_done(maintenance, one);
        return catalog_release(database, maintenance->user, &one->id);
    }
}

static void change_some(struct maintenance *maintenance, struct store_context *context) {
    bool removes = maintenance->order.action == MANAGE_REMOVE, is_whole = true;
    uint64_t end_us = monotonic_us() + STEP_US;
    while (is_whole && next_chosen(maintenance) && monotonic_us() < end_us) {
        is_whole = space_begin(context, space_step(context));
        for (size_t i = 0; is_whole && i < space_step(context) && next_chosen(maintenance);
             i++, maintenance->next++)
            is_whole = change(maintenance, context, next_chosen(maintenance));
        is_whole = database_end(context->database,
                                is_whole || maintenance->result.failure == FAILURE_LIMIT) &&
                   is_whole;
    }
    if (removes && maintenance->chosen.size > 0)
        generation_advance(context->database->directory);
    if (!next_chosen(maintenance))
        maintenance->stage = removes && maintenance->chosen.size > 0 ? SHRINKING : DONE;
}

static void shrink(struct maintenance *maintenance, struct store_context *context) {
    if (!space_shrink(context))
        maintenance->stage = DONE;
}

static void check_file(struct maintenance *maintenance, struct store_context *context) {
    SCOPED_ROWS(row) = database_query(context->database, "PRAGMA integrity_check(1)", NULL);
    if (rows_next(&row) && !span_is(rows_blob(&row, 0), "ok")) {
        database_fail(context->database, "%.*s", SPAN_FORMAT(rows_blob(&row, 0)));
        context->database->is_ruined = true;
    }
    maintenance->result.has_checked_file = true;
    maintenance->stage = MENDING;
}

static void mend(struct maintenance *maintenance, struct store_context *context) {
    maintenance->stage = DONE;
    write_off_damaged(context, must_span(&maintenance->damaged_ids));
    if (maintenance->user == EVERY_USER && context->file->degraded_reason.size == 0)
        database_end(context->database,
                     space_begin(context, 1) && schema_recount(context->database));
}

static const struct {
    enum store_side side;
    void (*perform)(struct maintenance *, struct store_context *);
} stages[DONE] = {
    [CATCHING_UP] = {STORE_WRITER, catch_up}, [CHOOSING] = {STORE_SCANNER, choose},
    [READING] = {STORE_SCANNER, read_some},   [CHANGING] = {STORE_WRITER, change_some},
    [SHRINKING] = {STORE_WRITER, shrink},     [CHECKING_FILE] = {STORE_SCANNER, check_file},
    [MENDING] = {STORE_WRITER, mend},         [EXPORTING] = {STORE_SCANNER, export_some},
};

static int is_abandoned(void *maintenance) {
    return ((struct maintenance *)maintenance)->is_abandoned;
}

static void perform(struct store_work *work, struct store_context *context) {
    enum { INSTRUCTIONS_PER_LOOK = 10000 };
    struct maintenance *maintenance = CONTAINER_OF(work, struct maintenance, work);
    sqlite3 *handle = context->database->handle;
    if (work->side == STORE_SCANNER) /* a write is short, and must not be left half done */
        sqlite3_progress_handler(handle, INSTRUCTIONS_PER_LOOK, is_abandoned, maintenance);
    stages[maintenance->stage].perform(maintenance, context);
    sqlite3_progress_handler(handle, 0, NULL, NULL);
}

static void release(struct maintenance *maintenance) {
    store_work_free(&maintenance->work);
    buffer_free(&maintenance->payload);
    buffer_free(&maintenance->chosen);
    buffer_free(&maintenance->records);
    buffer_free(&maintenance->exported);
    buffer_free(&maintenance->damaged_ids);
    toolchain_copy_free(&maintenance->toolchain);
    free(maintenance);
}

static void end(struct maintenance *maintenance) {
    SCOPED_BUFFER(problem);
    struct store_work *work = &maintenance->work;
    struct maintenance_result result = maintenance->result;
    result.found_ruin = work->found_ruin;
    /* Memory may hold entries that a full disk kept out of the store. */
    if (maintenance->order.action == MANAGE_REMOVE &&
        (result.entries > 0 || maintenance->user == EVERY_USER))
        memory_cache_clear(work->store->memory);
    if (work->problem.size > 0 && !result.failure &&
        !(result.found_ruin && maintenance->order.action == MANAGE_VERIFY)) {
        result.failure = FAILURE_FILE;
        buffer_printf(&problem, "the store in %s %s: ", work->store->directory,
                      result.found_ruin ? "was ruined, and is set aside" : "cannot be used");
    }
    buffer_append(&problem, buffer_span(&work->problem));
    result.problem = buffer_text(&problem);
    maintenance->events->ended(maintenance->owner, &result);
}

static void on_stepped(struct task *task) {
    struct maintenance *maintenance = CONTAINER_OF(task, struct maintenance, work.task);
    maintenance->is_at_work = false;
    if (maintenance->is_abandoned)
        release(maintenance);
    else if (maintenance->work.problem.size > 0)
        end(maintenance);
    else
        maintenance->events->stepped(maintenance->owner,
                                     &(struct progress_message){maintenance->next,
                                                                chosen_count(&maintenance->chosen),
                                                                must_span(&maintenance->records),
                                                                must_span(&maintenance->exported)});
}

void maintenance_continue(struct maintenance *maintenance) {
    if (maintenance->stage == DONE) {
        end(maintenance);
        return;
    }
    maintenance->is_at_work = true;
    buffer_free(&maintenance->records);
    buffer_free(&maintenance->exported);
    store_submit(maintenance->work.store, stages[maintenance->stage].side, &maintenance->work,
                 perform, on_stepped);
}

struct maintenance *maintenance_start(struct store *store, struct span payload, uid_t asker,
                                      int64_t user, struct toolchain_copy toolchain,
                                      const struct maintenance_events *events, void *owner) {
    struct maintenance *maintenance = must_alloc(sizeof *maintenance);
    maintenance->work = (struct store_work){.task.user = asker, .store = store};
    maintenance->events = events;
    maintenance->owner = owner;
    maintenance->user = user;
    maintenance->toolchain = toolchain;
    buffer_append(&maintenance->payload, payload);
    wire_decode(must_span(&maintenance->payload), &manage_schema, &maintenance->order);
    store_save_hits(store, asker);
    maintenance_continue(maintenance);
    return maintenance;
}

void maintenance_free(struct maintenance *maintenance) {
    if (maintenance && maintenance->is_at_work && !task_withdraw(&maintenance->work.task))
        maintenance->is_abandoned = true;
    else if (maintenance)
        release(maintenance);
}
