#include "daemon/store/chore.h"

#include <inttypes.h>

#include "daemon/base/process.h"
#include "daemon/store/records.h"
#include "daemon/store/schema.h"
#include "daemon/store/work.h"
#include "daemon/store/writes.h"
#include "proto/io.h"
#include "proto/text.h"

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

struct chore {
    struct store_work work;
    const struct chore_events *events;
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
    struct chore_result result;
};

static const struct chosen *next_chosen(const struct chore *chore) {
    return chore->next < chosen_count(&chore->chosen) ? chosen_at(&chore->chosen, chore->next)
                                                      : NULL;
}

static void count_done(struct chore *chore, const struct chosen *one) {
    chore->result.entries++;
    chore->result.bytes += one->size;
}

/* Being on the writer's side is all that it takes: the asker's earlier writes come first. */
static void catch_up(struct chore *chore, struct room *room) {
    (void)room;
    chore->stage = CHOOSING;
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
static void choose_by_ids(struct chore *chore, struct database *database) {
    wire_for_each (digits, chore->order.ids) {
        size_t count = catalog_choose_by_id(database, chore->user, digits, &chore->chosen);
        if (count == 1 || database->problem.size > 0)
            continue;
        chore->result.failure = count ? FAILURE_INVALID : FAILURE_NOT_FOUND;
        database_fail(database,
                      count ? "several ids start with %.40s; give more of its digits"
                            : "you have no entry whose id starts with %.40s; see kcache list",
                      digits.data);
    }
    if (chore->chosen.size > 0)
        drop_repeats(&chore->chosen);
}

static void choose_by_filter(struct chore *chore, struct database *database) {
    struct manage_message filter = chore->order;
    bool is_down_to_size = filter.flags & MANAGE_DOWN_TO_SIZE;
    filter.order = is_down_to_size ? ORDER_EVICTION : filter.order;
    filter.flags = 0;
    catalog_choose(database, chore->user, &filter, &chore->chosen);
    struct chosen *all = (struct chosen *)chore->chosen.data;
    size_t count = chosen_count(&chore->chosen), kept = 0;
    uint64_t left = 0;
    bool spares = (chore->order.flags & MANAGE_SPARE_PINNED) &&
                  catalog_share(database, chore->user).pinned_bytes > 0;
    for (size_t i = 0; i < count; i++)
        left += all[i].size;
    for (size_t i = 0; i < count && !(is_down_to_size && left <= filter.size); i++) {
        if (spares && catalog_is_pinned(database, chore->user, &all[i].id)) {
            chore->result.spared++;
        } else {
            left -= all[i].size;
            all[kept++] = all[i];
        }
    }
    chore->chosen.size = kept * sizeof *all;
}

static void choose(struct chore *chore, struct room *room) {
    uint64_t action = chore->order.action;
    if (chore->order.ids.size > 0)
        choose_by_ids(chore, room->database);
    else
        choose_by_filter(chore, room->database);
    chore->stage = action == MANAGE_LIST || action == MANAGE_VERIFY ? READING
                   : action == MANAGE_EXPORT                        ? EXPORTING
                                                                    : CHANGING;
}

static void read_some(struct chore *chore, struct room *room) {
    bool verifies = chore->order.action == MANAGE_VERIFY;
    uint64_t end_us = monotonic_us() + STEP_US;
    for (const struct chosen *one; (one = next_chosen(chore)); chore->next++) {
        if (monotonic_us() > end_us || chore->records.size > STEP_BYTES)
            return;
        bool is_damaged = verifies && records_examine(room->database, &one->id) == RECORD_DAMAGED;
        if (is_damaged || !verifies)
            catalog_describe(room->database, chore->user, &one->id, &chore->records);
        if (is_damaged)
            buffer_append(&chore->damaged_ids, BYTES_OF(one->id));
        chore->result.damaged += is_damaged;
        count_done(chore, one);
    }
    chore->stage = !verifies ? DONE : chore->user == EVERY_USER ? CHECKING_FILE : MENDING;
}

static void export_some(struct chore *chore, struct room *room) {
    uid_t user = chore->user == EVERY_USER ? chore->work.task.user : (uid_t)chore->user;
    uint64_t end_us = monotonic_us() + STEP_US;
    for (const struct chosen *one; (one = next_chosen(chore)); chore->next++) {
        if (monotonic_us() > end_us || chore->exported.size > STEP_BYTES)
            return;
        enum export_result result =
            transfer_export(room->database, &one->id, user, chore->order.archs, &chore->toolchain,
                            &chore->exported);
        if (result == EXPORT_DONE)
            count_done(chore, one);
        chore->result.damaged += result == EXPORT_DAMAGED;
        chore->result.too_large += result == EXPORT_TOO_LARGE;
        chore->result.withheld += result == EXPORT_WITHHELD;
    }
    chore->stage = DONE;
}

/* Pinned entries are room that nobody else can have. */
static bool may_pin(struct chore *chore, struct room *room, uid_t user, uint64_t size) {
    SCOPED_BUFFER(amount);
    uint64_t for_all = room->bounds.max_bytes / 4,
             for_one = user_is_privileged(user) ? for_all : for_all / 2;
    bool fits_all = user_is_privileged(user) ||
                    catalog_share(room->database, EVERY_USER).pinned_bytes + size <= for_all;
    if (fits_all && catalog_share(room->database, user).pinned_bytes + size <= for_one)
        return true;
    chore->result.failure = FAILURE_LIMIT;
    text_append_size(&amount, fits_all ? for_one : for_all);
    return database_fail(room->database,
                         "%s pinned entries are at their limit of %s, after %" PRIu64
                         " of these; unpin some, or raise kcached's --max-size",
                         fits_all ? "one user's" : "all users'", buffer_text(&amount),
                         chore->result.entries);
}

static bool change(struct chore *chore, struct room *room, const struct chosen *one) {
    struct database *database = room->database;
    uid_t pinner = chore->user == EVERY_USER ? chore->work.task.user : (uid_t)chore->user;
    switch (chore->order.action) {
    case MANAGE_PIN:
        if (!catalog_is_pinned(database, pinner, &one->id) &&
            !may_pin(chore, room, pinner, one->size))
            return false;
        count_done(chore, one);
        return catalog_pin(database, pinner, &one->id);
    case MANAGE_UNPIN:
        if (catalog_is_pinned(database, chore->user, &one->id))
            count_done(chore, one);
        return catalog_unpin(database, chore->user, &one->id);
    default:
        if ((chore->order.flags & MANAGE_SPARE_PINNED) &&
            catalog_is_pinned(database, chore->user, &one->id)) {
            chore->result.spared++; /* since it was chosen */
            return true;
        }
        count_done(chore, one);
        return catalog_release(database, chore->user, &one->id);
    }
}

static void change_some(struct chore *chore, struct room *room) {
    bool removes = chore->order.action == MANAGE_REMOVE, is_whole = true;
    uint64_t end_us = monotonic_us() + STEP_US;
    while (is_whole && next_chosen(chore) && monotonic_us() < end_us) {
        is_whole = room_begin(room, room_step(room));
        for (size_t i = 0; is_whole && i < room_step(room) && next_chosen(chore);
             i++, chore->next++)
            is_whole = change(chore, room, next_chosen(chore));
        is_whole =
            database_end(room->database, is_whole || chore->result.failure == FAILURE_LIMIT) &&
            is_whole;
    }
    if (removes && chore->chosen.size > 0)
        generation_advance(room->database->directory);
    if (!next_chosen(chore))
        chore->stage = removes && chore->chosen.size > 0 ? SHRINKING : DONE;
}

static void shrink(struct chore *chore, struct room *room) {
    if (!room_shrink(room))
        chore->stage = DONE;
}

static void check_file(struct chore *chore, struct room *room) {
    SCOPED_ROWS(row) = database_query(room->database, "PRAGMA integrity_check(1)", NULL);
    if (rows_next(&row) && !span_is(rows_blob(&row, 0), "ok")) {
        database_fail(room->database, "%.*s", SPAN_FORMAT(rows_blob(&row, 0)));
        room->database->is_ruined = true;
    }
    chore->result.has_checked_file = true;
    chore->stage = MENDING;
}

static void mend(struct chore *chore, struct room *room) {
    chore->stage = DONE;
    write_off_damaged(room, must_span(&chore->damaged_ids));
    if (chore->user == EVERY_USER && room->file->handicap.size == 0)
        database_end(room->database, room_begin(room, 1) && schema_recount(room->database));
}

static const struct {
    enum store_side side;
    void (*perform)(struct chore *, struct room *);
} stages[DONE] = {
    [CATCHING_UP] = {STORE_WRITER, catch_up}, [CHOOSING] = {STORE_SURVEYOR, choose},
    [READING] = {STORE_SURVEYOR, read_some},  [CHANGING] = {STORE_WRITER, change_some},
    [SHRINKING] = {STORE_WRITER, shrink},     [CHECKING_FILE] = {STORE_SURVEYOR, check_file},
    [MENDING] = {STORE_WRITER, mend},         [EXPORTING] = {STORE_SURVEYOR, export_some},
};

static int is_abandoned(void *chore) {
    return ((struct chore *)chore)->is_abandoned;
}

static void perform(struct store_work *work, struct room *room) {
    enum { INSTRUCTIONS_PER_LOOK = 10000 };
    struct chore *chore = CONTAINER_OF(work, struct chore, work);
    sqlite3 *handle = room->database->handle;
    if (work->side == STORE_SURVEYOR) /* a write is short, and must not be left half done */
        sqlite3_progress_handler(handle, INSTRUCTIONS_PER_LOOK, is_abandoned, chore);
    stages[chore->stage].perform(chore, room);
    sqlite3_progress_handler(handle, 0, NULL, NULL);
}

static void release(struct chore *chore) {
    store_work_free(&chore->work);
    buffer_free(&chore->payload);
    buffer_free(&chore->chosen);
    buffer_free(&chore->records);
    buffer_free(&chore->exported);
    buffer_free(&chore->damaged_ids);
    toolchain_copy_free(&chore->toolchain);
    free(chore);
}

static void end(struct chore *chore) {
    SCOPED_BUFFER(problem);
    struct store_work *work = &chore->work;
    struct chore_result result = chore->result;
    result.found_ruin = work->found_ruin;
    /* Memory may hold entries that a full disk kept out of the store. */
    if (chore->order.action == MANAGE_REMOVE && (result.entries > 0 || chore->user == EVERY_USER))
        memory_clear(work->store->memory);
    if (work->problem.size > 0 && !result.failure &&
        !(result.found_ruin && chore->order.action == MANAGE_VERIFY)) {
        result.failure = FAILURE_FILE;
        buffer_printf(&problem, "the store in %s %s: ", work->store->directory,
                      result.found_ruin ? "was ruined, and is set aside" : "cannot be used");
    }
    buffer_append(&problem, buffer_span(&work->problem));
    result.problem = buffer_text(&problem);
    chore->events->ended(chore->owner, &result);
}

static void on_stepped(struct task *task) {
    struct chore *chore = CONTAINER_OF(task, struct chore, work.task);
    chore->is_at_work = false;
    if (chore->is_abandoned)
        release(chore);
    else if (chore->work.problem.size > 0)
        end(chore);
    else
        chore->events->stepped(chore->owner,
                               &(struct progress_message){chore->next, chosen_count(&chore->chosen),
                                                          must_span(&chore->records),
                                                          must_span(&chore->exported)});
}

void chore_continue(struct chore *chore) {
    if (chore->stage == DONE) {
        end(chore);
        return;
    }
    chore->is_at_work = true;
    buffer_free(&chore->records);
    buffer_free(&chore->exported);
    store_submit(chore->work.store, stages[chore->stage].side, &chore->work, perform, on_stepped);
}

struct chore *chore_start(struct store *store, struct span payload, uid_t asker, int64_t user,
                          struct toolchain_copy toolchain, const struct chore_events *events,
                          void *owner) {
    struct chore *chore = must_alloc(sizeof *chore);
    chore->work = (struct store_work){.task.user = asker, .store = store};
    chore->events = events;
    chore->owner = owner;
    chore->user = user;
    chore->toolchain = toolchain;
    buffer_append(&chore->payload, payload);
    wire_decode(must_span(&chore->payload), &manage_schema, &chore->order);
    store_save_hits(store, asker);
    chore_continue(chore);
    return chore;
}

void chore_free(struct chore *chore) {
    if (chore && chore->is_at_work && !task_withdraw(&chore->work.task))
        chore->is_abandoned = true;
    else if (chore)
        release(chore);
}
