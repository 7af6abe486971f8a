#include "daemon/store/space.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/process.h"
#include "daemon/store/schema.h"
#include "util/io.h"
#include "util/text.h"

enum {
    PAGE_BYTES = 4096,
    /* The most that changing one entry dirties: a few pages of each of its nine trees. */
    ENTRY_WAL_BYTES = 48 * PAGE_BYTES,
    /* Moving a page dirties its parent and the pointer maps too. */
    MOVE_WAL_BYTES = 5 * PAGE_BYTES,
    /* What an entry's rows may take beyond its own bytes, when pages split. */
    SPLIT_BYTES = 8 * PAGE_BYTES,
    /* The WAL's index, and a block each for `generation` and the folder. */
    SMALL_FILES_BYTES = 40 << 10,
    CHECKPOINT_PATIENCE_MS = 1000,
    OBSTRUCTED_PATIENCE_MS = 5,
    OBSTRUCTION_MEMORY_US = 1000 * 1000,
};

#define LONG_UNUSED_US (30ULL * 24 * 3600 * 1000 * 1000)

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* With the headers of pages and frames, the pointer maps and the WAL's index. */
static uint64_t with_overhead(uint64_t bytes) {
    return bytes + bytes / 64;
}

static bool is_bound_by_disk(const struct store_context *context) {
    return context->disk_bytes >= LEAST_STORE_BYTES &&
           context->disk_bytes < context->bounds.max_bytes;
}

static uint64_t max_bytes(const struct store_context *context) {
    return is_bound_by_disk(context) ? context->disk_bytes : context->bounds.max_bytes;
}

static const char *cure_for_lack(const struct store_context *context) {
    return is_bound_by_disk(context) ? "free some space on its disk" : "raise --max-size";
}

static uint64_t usable_bytes(uint64_t max) {
    return most(max, LEAST_STORE_BYTES) - SMALL_FILES_BYTES;
}

static uint64_t wal_reserve(uint64_t max) {
    return least(most(max / 16, ENTRY_WAL_BYTES), 32 << 20);
}

/* No transaction writes more than the whole database. */
static uint64_t database_part(uint64_t max, uint64_t growth) {
    uint64_t usable = usable_bytes(max);
    uint64_t wal = with_overhead(most(wal_reserve(max), growth + ENTRY_WAL_BYTES));
    return usable - least(wal, with_overhead(usable / 2));
}

/* The disk only stops growth. A program that fills it would take all that was given back. */
static uint64_t database_bound(const struct store_context *context, uint64_t growth) {
    return least(database_part(context->bounds.max_bytes, growth),
                 most(database_part(max_bytes(context), growth), context->owned_bytes));
}

size_t space_step(const struct store_context *context) {
    return most(wal_reserve(max_bytes(context)) / 2 / ENTRY_WAL_BYTES, 1);
}

struct extent {
    uint64_t pages, live; /* bytes of the database, with its unused pages and without */
};

static struct extent measure(struct store_context *context) {
    uint64_t pages = (uint64_t)database_number(context->database, "PRAGMA page_count", NULL);
    uint64_t unused = (uint64_t)database_number(context->database, "PRAGMA freelist_count", NULL);
    return (struct extent){pages * PAGE_BYTES, (pages - least(unused, pages)) * PAGE_BYTES};
}

void space_measure_disk(struct store_context *context) {
    uint64_t free_bytes = free_bytes_at(context->database->directory);
    context->disk_bytes =
        free_bytes == UINT64_MAX ? 0 : free_bytes + store_file_bytes(context->file);
    context->owned_bytes = is_bound_by_disk(context) ? measure(context).pages : 0;
}

static bool wal_has_room(struct store_context *context, uint64_t growth, uint64_t written) {
    struct extent extent = measure(context);
    uint64_t wal = file_size(context->file->wal_path),
             after = most(extent.pages, extent.live + growth);
    return wal == 0 || most(after, file_size(context->file->path)) +
                               with_overhead(wal + least(written, after)) <=
                           usable_bytes(max_bytes(context));
}

/* Writes queue behind each other, so their waits for one stuck program would add up. */
static int patience_ms(const struct store_context *context, int usual_ms) {
    return monotonic_us() < context->file->obstructed_until_us ? OBSTRUCTED_PATIENCE_MS : usual_ms;
}

static bool take_lock(struct store_context *context) {
    sqlite3_busy_timeout(context->database->handle, patience_ms(context, BUSY_TIMEOUT_MS));
    bool has_lock = database_begin(context->database);
    sqlite3_busy_timeout(context->database->handle, BUSY_TIMEOUT_MS);
    return has_lock;
}

/* Waits for readers, but not for long: it keeps other daemons from writing meanwhile. */
static bool empty_wal(struct store_context *context) {
    sqlite3_busy_timeout(context->database->handle,
                         patience_ms(context, CHECKPOINT_PATIENCE_MS / 10));
    bool is_busy = database_number(context->database, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    sqlite3_busy_timeout(context->database->handle, BUSY_TIMEOUT_MS);
    if (is_busy) /* at once, if another daemon is at it */
        usleep(1000);
    return context->database->problem.size == 0;
}

static bool begin_with_room_in_wal(struct store_context *context, uint64_t growth,
                                   uint64_t written) {
    struct database *database = context->database;
    if (context->file->degraded_reason.size > 0)
        return database_fail(database, "%s", buffer_text(&context->file->degraded_reason));
    for (uint64_t give_up_us = 0;;) {
        if (!take_lock(context) || schema_format(database) != STORE_FORMAT)
            return database_end(database, false);
        if (wal_has_room(context, growth, written))
            return true;
        database_end(database, false);
        if (give_up_us > 0 && monotonic_us() > give_up_us)
            return database_fail(database, "a reader keeps its WAL from being emptied; end any "
                                           "program that has store.db open");
        if (!empty_wal(context))
            return false;
        if (give_up_us == 0)
            give_up_us = monotonic_us() + patience_ms(context, CHECKPOINT_PATIENCE_MS) * 1000ULL;
    }
}

static bool begin(struct store_context *context, uint64_t growth, uint64_t written) {
    bool has_begun = begin_with_room_in_wal(context, growth, written);
    context->file->obstructed_until_us = has_begun ? 0 : monotonic_us() + OBSTRUCTION_MEMORY_US;
    return has_begun;
}

bool space_begin(struct store_context *context, size_t entries) {
    return begin(context, 0, entries * ENTRY_WAL_BYTES);
}

bool space_release(struct store_context *context, int64_t user, const struct buffer *chosen) {
    bool is_whole = true;
    for (size_t next = 0, count = chosen_count(chosen); is_whole && next < count;) {
        size_t end = least(next + space_step(context), count);
        is_whole = !*context->is_stopping && space_begin(context, end - next);
        for (; is_whole && next < end; next++)
            is_whole = catalog_release(context->database, user, &chosen_at(chosen, next)->id);
        is_whole = database_end(context->database, is_whole);
    }
    return is_whole;
}

bool space_shrink(struct store_context *context) {
    char script[64];
    uint64_t pages = most(wal_reserve(max_bytes(context)) / 2 / MOVE_WAL_BYTES, 1);
    struct extent before = measure(context);
    snprintf(script, sizeof script, "PRAGMA incremental_vacuum(%u)", (unsigned)pages);
    if (before.pages > before.live && !*context->is_stopping &&
        database_end(context->database, begin(context, 0, pages * MOVE_WAL_BYTES) &&
                                            database_execute(context->database, script)) &&
        measure(context).pages != before.pages)
        return true;
    empty_wal(context); /* which is when the file gets shorter */
    return false;
}

/* Choosing reads every entry's row, so it chooses for a while ahead. False if nothing went. */
static bool evict_matching(struct store_context *context, int64_t user,
                           struct manage_message filter, uint64_t wanted_bytes) {
    SCOPED_BUFFER(chosen);
    struct share before = catalog_share(context->database, user);
    filter.flags |= MANAGE_SPARE_PINNED;
    filter.order = ORDER_EVICTION;
    filter.limit = before.entries / 100 + 1;
    int changes = sqlite3_total_changes(context->database->handle);
    catalog_choose(context->database, user, &filter, &chosen);
    size_t count = 0;
    for (uint64_t bytes = 0;
         count < chosen_count(&chosen) && bytes <= most(wanted_bytes, before.bytes / 100); count++)
        bytes += chosen_at(&chosen, count)->size;
    chosen.size = count * sizeof(struct chosen);
    if (chosen.size == 0 || !space_release(context, user, &chosen))
        return false;
    /* Another daemon may have been quicker. But a row that an index has lost never goes. */
    return sqlite3_total_changes(context->database->handle) != changes ||
           catalog_share(context->database, user).bytes != before.bytes;
}

static bool evict_some(struct store_context *context, int64_t user, uint64_t unused_us,
                       uint64_t wanted_bytes) {
    return evict_matching(context, user, (struct manage_message){.unused_us = unused_us},
                          wanted_bytes);
}

static bool evict_errors(struct store_context *context, int64_t user, uint64_t wanted_bytes) {
    return evict_matching(context, user, (struct manage_message){.flags = MANAGE_ERRORS_ONLY},
                          wanted_bytes);
}

/* The entry that room is being made for. */
struct newcomer {
    int64_t holder; /* EVERY_USER if there is none */
    uint64_t size, growth;
};

static bool refuse(struct store_context *context, uint64_t size, const char *reason) {
    SCOPED_BUFFER(amount);
    text_append_size(&amount, size);
    context->has_refused = context->database->problem.size == 0;
    return database_fail(context->database, "an entry of %s was not stored, as it %s",
                         buffer_text(&amount), reason);
}

static bool is_large(const struct store_context *context, struct newcomer newcomer) {
    return newcomer.holder != EVERY_USER && !user_is_privileged((uid_t)newcomer.holder) &&
           newcomer.size > max_bytes(context) / 8;
}

static bool refuse_large(struct store_context *context, struct newcomer newcomer) {
    SCOPED_BUFFER(reason);
    buffer_printf(&reason, "would push out other users' entries; %s", cure_for_lack(context));
    return refuse(context, newcomer.size, buffer_text(&reason));
}

/* A user who holds over half of a full store, or brings a large entry, makes room alone, but for
 * what nobody uses any more. */
static bool evict_fairly(struct store_context *context, struct newcomer newcomer,
                         uint64_t wanted_bytes) {
    int64_t user =
        is_large(context, newcomer)
            ? newcomer.holder
            : catalog_largest_holder(context->database,
                                     catalog_share(context->database, EVERY_USER).bytes / 2);
    if (user != EVERY_USER && (evict_some(context, EVERY_USER, LONG_UNUSED_US, wanted_bytes) ||
                               evict_some(context, user, 0, wanted_bytes)))
        return true;
    if (is_large(context, newcomer))
        return refuse_large(context, newcomer);
    if (context->database->problem.size == 0 && evict_some(context, EVERY_USER, 0, wanted_bytes))
        return true;
    return !*context->is_stopping &&
           database_fail(context->database,
                         "it is full, and nothing can be evicted; unpin entries, "
                         "%s, or run kcache verify",
                         cure_for_lack(context));
}

static bool fits(struct store_context *context, uint64_t growth) {
    struct extent extent = measure(context);
    return most(extent.pages, extent.live + growth) <= database_bound(context, growth);
}

static bool make_room(struct store_context *context, struct newcomer newcomer) {
    uint64_t bound = database_bound(context, newcomer.growth), needed;
    if (is_large(context, newcomer) && (needed = measure(context).live + newcomer.growth) > bound &&
        catalog_expendable_bytes(context->database, newcomer.holder, LONG_UNUSED_US) <
            needed - bound)
        return refuse_large(context, newcomer); /* before its user has lost anything for it */
    while ((needed = measure(context).live + newcomer.growth) > bound &&
           evict_fairly(context, newcomer, (needed - bound) / 2)) {
    }
    struct buffer problem =
        buffer_take(&context->database->problem); /* unused pages go in any case */
    while (!fits(context, newcomer.growth) && space_shrink(context)) {
    }
    if (problem.size > 0)
        context->database->problem.size = 0;
    buffer_append(&context->database->problem, buffer_span(&problem));
    buffer_free(&problem);
    return context->database->problem.size == 0 && !(needed > bound && *context->is_stopping);
}

static bool make_room_in_share(struct store_context *context, uid_t user, uint64_t size) {
    uint64_t bound = context->bounds.user_bytes, needed;
    bool can_fit = catalog_share(context->database, user).pinned_bytes + size <= bound;
    while (can_fit && (needed = catalog_share(context->database, user).bytes + size) > bound)
        can_fit = evict_some(context, user, 0, needed - bound - 1);
    return can_fit || refuse(context, size, "does not fit in its user's share; raise --user-store");
}

static bool begin_growing(struct store_context *context, struct newcomer newcomer) {
    enum { MOST_RACES = 16 };
    for (int race = 0; race < MOST_RACES; race++) {
        if (!make_room(context, newcomer) ||
            !begin(context, newcomer.growth, newcomer.growth + ENTRY_WAL_BYTES))
            return false;
        if (fits(context, newcomer.growth))
            return true;
        database_end(context->database, false);
    }
    return database_fail(context->database, "other daemons keep taking the room; %s",
                         cure_for_lack(context));
}

bool space_begin_adding(struct store_context *context, uid_t holder, uint64_t size) {
    enum { EMPTY_DATABASE_BYTES = 16 * PAGE_BYTES };
    uint64_t growth = with_overhead(size) + SPLIT_BYTES;
    if (context->bounds.max_bytes < LEAST_STORE_BYTES)
        return database_fail(context->database,
                             "it may not grow; raise --max-size to 256K or more");
    if (EMPTY_DATABASE_BYTES + growth > database_bound(context, growth))
        return refuse(context, size,
                      is_bound_by_disk(context)
                          ? "is too large for the disk; free three times as much"
                          : "is too large for --max-size; raise that to three times as much");
    return make_room_in_share(context, holder, size) &&
           begin_growing(context, (struct newcomer){holder, size, growth});
}

bool space_begin_adding_error(struct store_context *context, uid_t holder, uint64_t size) {
    uint64_t growth = with_overhead(size) + SPLIT_BYTES;
    while (catalog_share(context->database, holder).bytes + size > context->bounds.user_bytes) {
        if (!evict_errors(context, holder, size))
            return false;
    }
    while (measure(context).live + growth > database_bound(context, growth)) {
        if (!evict_errors(context, EVERY_USER, size) &&
            !evict_some(context, EVERY_USER, LONG_UNUSED_US, size))
            return false;
    }
    return space_begin_adding(context, holder, size);
}

bool space_try_writing(struct store_context *context, uint64_t size) {
    return context->bounds.max_bytes >= LEAST_STORE_BYTES &&
           free_bytes_at(context->database->directory) > 2 * size + ENTRY_WAL_BYTES &&
           database_end(
               context->database,
               begin_growing(context, (struct newcomer){EVERY_USER, 0, SPLIT_BYTES}) &&
                   database_run(context->database, "INSERT INTO totals VALUES (0, 0)", NULL) &&
                   database_run(context->database,
                                "DELETE FROM totals WHERE rowid = last_insert_rowid()", NULL));
}

void space_tidy(struct store_context *context) {
    uint64_t bound = context->bounds.user_bytes;
    if (context->bounds.max_bytes < LEAST_STORE_BYTES || context->file->degraded_reason.size > 0)
        return;
    for (int64_t user;
         bound != NO_USER_BOUND &&
         (user = catalog_largest_holder(context->database, bound)) != EVERY_USER &&
         evict_some(context, user, 0, catalog_share(context->database, user).bytes - bound - 1);) {
    }
    make_room(context, (struct newcomer){.holder = EVERY_USER});
    if (store_file_bytes(context->file) > context->bounds.max_bytes)
        empty_wal(context);
}
