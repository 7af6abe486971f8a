/*
 * The first half of this file keeps the WAL within bounds, and the second half evicts.
 *
 * SQLite writes a changed page to the WAL, and a checkpoint later copies it into the database, so a
 * new entry takes its space twice for a while. Part of --max-size is therefore reserved for the
 * WAL, and a batch of changes fills at most half of that reserve. Sizes are checked under the write
 * lock, so the bound holds even when several daemons share the folder.
 */
#include "daemon/store/space.h"

#include <assert.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/process.h"
#include "daemon/store/schema.h"
#include "util/io.h"
#include "util/text.h"

enum {
    PAGE_BYTES = 4096,
    /* The most that changing one entry adds to the WAL: a few pages in each of nine B-trees. */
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

/* Allows for the headers of pages and frames, the pointer maps and the WAL's index. */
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

static const char *advice_for_more_space(const struct store_context *context) {
    return is_bound_by_disk(context) ? "free some space on its disk" : "raise --max-size";
}

static uint64_t usable_bytes(uint64_t max) {
    return most(max, LEAST_STORE_BYTES) - SMALL_FILES_BYTES;
}

static uint64_t wal_reserve(uint64_t max) {
    return least(most(max / 16, ENTRY_WAL_BYTES), 32 << 20);
}

/* Returns how much of `max` the database may take, if a transaction is to add `growth` bytes. The
 * WAL never needs over half, because no transaction writes more than the whole database. */
static uint64_t database_part(uint64_t max, uint64_t growth) {
    uint64_t usable = usable_bytes(max);
    uint64_t wal = with_overhead(most(wal_reserve(max), growth + ENTRY_WAL_BYTES));
    return usable - least(wal, with_overhead(usable / 2));
}

/* A full disk stops the store from growing, but never shrinks it. Otherwise a program that keeps
 * filling the disk would take all the space that the store gave back, until the store was empty. */
static uint64_t database_bound(const struct store_context *context, uint64_t growth) {
    return least(database_part(context->bounds.max_bytes, growth),
                 most(database_part(max_bytes(context), growth), context->owned_bytes));
}

size_t space_entries_per_transaction(const struct store_context *context) {
    return most(wal_reserve(max_bytes(context)) / 2 / ENTRY_WAL_BYTES, 1);
}

struct extent {
    uint64_t total, live; /* the database's bytes, with and without its free pages */
};

static struct extent measure(struct store_context *context) {
    uint64_t pages = database_number(context->database, "PRAGMA page_count", NULL);
    uint64_t unused = database_number(context->database, "PRAGMA freelist_count", NULL);
    return (struct extent){pages * PAGE_BYTES, (pages - least(unused, pages)) * PAGE_BYTES};
}

void space_measure_disk(struct store_context *context) {
    uint64_t free_bytes = free_bytes_at(context->database->directory);
    context->disk_bytes =
        free_bytes == UINT64_MAX ? 0 : free_bytes + store_file_bytes(context->file);
    context->owned_bytes = is_bound_by_disk(context) ? measure(context).total : 0;
}

static bool wal_has_space(struct store_context *context, uint64_t growth, uint64_t written) {
    struct extent extent = measure(context);
    uint64_t wal = file_size(context->file->wal_path),
             after = most(extent.total, extent.live + growth);
    return wal == 0 || most(after, file_size(context->file->path)) +
                               with_overhead(wal + least(written, after)) <=
                           usable_bytes(max_bytes(context));
}

/* After one write was blocked, waits are short, or the waits of all queued writes would add up. */
static int patience_ms(const struct store_context *context, int usual_ms) {
    return monotonic_us() < context->file->obstructed_until_us ? OBSTRUCTED_PATIENCE_MS : usual_ms;
}

static bool take_lock(struct store_context *context) {
    sqlite3_busy_timeout(context->database->handle, patience_ms(context, BUSY_TIMEOUT_MS));
    bool has_lock = database_begin(context->database);
    sqlite3_busy_timeout(context->database->handle, BUSY_TIMEOUT_MS);
    return has_lock;
}

/* This waits only briefly for readers, because no other daemon can write meanwhile. */
static bool empty_wal(struct store_context *context) {
    sqlite3_busy_timeout(context->database->handle,
                         patience_ms(context, CHECKPOINT_PATIENCE_MS / 10));
    bool is_busy = database_number(context->database, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    sqlite3_busy_timeout(context->database->handle, BUSY_TIMEOUT_MS);
    if (is_busy) /* there was no wait if another daemon is checkpointing */
        usleep(1000);
    return context->database->problem.size == 0;
}

static bool begin_with_space_in_wal(struct store_context *context, uint64_t growth,
                                    uint64_t written) {
    struct database *database = context->database;
    if (!store_file_check_writable(context->file))
        return false;
    for (uint64_t give_up_us = 0;;) {
        if (!take_lock(context) || schema_format(database) != STORE_FORMAT)
            return database_end(database, false);
        if (wal_has_space(context, growth, written))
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

/* `growth` is how much the transaction may add to the database, and `written` to the WAL. */
static bool begin(struct store_context *context, uint64_t growth, uint64_t written) {
    bool has_begun = begin_with_space_in_wal(context, growth, written);
    context->file->obstructed_until_us = has_begun ? 0 : monotonic_us() + OBSTRUCTION_MEMORY_US;
    return has_begun;
}

bool space_begin(struct store_context *context, size_t entries) {
    assert(entries <= space_entries_per_transaction(context));
    return begin(context, 0, entries * ENTRY_WAL_BYTES);
}

bool space_release(struct store_context *context, int64_t user, const entry_selection *selection) {
    bool is_ok = true;
    for (size_t next = 0; is_ok && next < selection->count;) {
        size_t end = least(next + space_entries_per_transaction(context), selection->count);
        is_ok = !*context->is_stopping && space_begin(context, end - next);
        for (; is_ok && next < end; next++)
            is_ok = catalog_release(context->database, user, &selection->items[next].id);
        is_ok = database_end(context->database, is_ok);
    }
    return is_ok;
}

bool space_shrink(struct store_context *context) {
    char script[64];
    uint64_t pages = most(wal_reserve(max_bytes(context)) / 2 / MOVE_WAL_BYTES, 1);
    struct extent before = measure(context);
    snprintf(script, sizeof script, "PRAGMA incremental_vacuum(%u)", (unsigned)pages);
    if (before.total > before.live && !*context->is_stopping &&
        database_end(context->database, begin(context, 0, pages * MOVE_WAL_BYTES) &&
                                            database_execute(context->database, script)) &&
        measure(context).total != before.total)
        return true;
    empty_wal(context); /* the file shrinks only at a checkpoint */
    return false;
}

enum victims { ANY_ENTRIES, ERRORS_ONLY, LONG_UNUSED_ONLY };

/* Evicts a batch of the user's entries, and returns false if it made no progress. Selecting reads
 * every row, so a batch aims for 1% of the share even if `wanted_bytes` is less. */
static bool evict(struct store_context *context, int64_t user, enum victims victims,
                  uint64_t wanted_bytes) {
    CLEANUP(vector_free) entry_selection selection = {0};
    struct share before = catalog_share(context->database, user);
    struct manage_message filter = {.flags = MANAGE_SPARE_PINNED |
                                             (victims == ERRORS_ONLY ? MANAGE_ERRORS_ONLY : 0),
                                    .unused_us = victims == LONG_UNUSED_ONLY ? LONG_UNUSED_US : 0,
                                    .order = ORDER_EVICTION,
                                    .limit = before.entries / 100 + 1};
    int changes = sqlite3_total_changes(context->database->handle);
    catalog_select(context->database, user, &filter, &selection);
    size_t count = 0;
    for (uint64_t bytes = 0;
         count < selection.count && bytes <= most(wanted_bytes, before.bytes / 100); count++)
        bytes += selection.items[count].size;
    selection.count = count;
    if (count == 0 || !space_release(context, user, &selection))
        return false;
    /* If we changed nothing, either another daemon evicted the same entries, which is progress, or
     * a damaged index hides the rows, and trying again would never end. */
    return sqlite3_total_changes(context->database->handle) != changes ||
           catalog_share(context->database, user).bytes != before.bytes;
}

struct new_entry {
    int64_t holder;        /* EVERY_USER if no entry is being added */
    uint64_t size, growth; /* what the holder is charged, and what the database may grow by */
};

static bool refuse(struct store_context *context, uint64_t size, const char *reason) {
    SCOPED_BUFFER(amount);
    text_append_size(&amount, size);
    context->has_refused = context->database->problem.size == 0;
    return database_fail(context->database, "an entry of %s was not stored, as it %s",
                         buffer_text(&amount), reason);
}

static bool is_large(const struct store_context *context, struct new_entry entry) {
    return entry.holder != EVERY_USER && !user_is_privileged((uid_t)entry.holder) &&
           entry.size > max_bytes(context) / 8;
}

static bool refuse_large(struct store_context *context, struct new_entry entry) {
    SCOPED_BUFFER(reason);
    buffer_printf(&reason, "would push out other users' entries; %s",
                  advice_for_more_space(context));
    return refuse(context, entry.size, buffer_text(&reason));
}

/* Evicts one batch from a full store, by the rules in space.h. */
static bool evict_fairly(struct store_context *context, struct new_entry entry,
                         uint64_t wanted_bytes) {
    struct database *database = context->database;
    int64_t blamed = entry.holder;
    if (!is_large(context, entry))
        blamed = catalog_largest_holder(database, catalog_share(database, EVERY_USER).bytes / 2);
    if (blamed != EVERY_USER && (evict(context, EVERY_USER, LONG_UNUSED_ONLY, wanted_bytes) ||
                                 evict(context, blamed, ANY_ENTRIES, wanted_bytes)))
        return true;
    if (is_large(context, entry))
        return refuse_large(context, entry);
    if (database->problem.size == 0 && evict(context, EVERY_USER, ANY_ENTRIES, wanted_bytes))
        return true;
    return !*context->is_stopping &&
           database_fail(context->database,
                         "it is full, and nothing can be evicted; unpin entries, "
                         "%s, or run kcache verify",
                         advice_for_more_space(context));
}

static bool fits(struct store_context *context, uint64_t growth) {
    struct extent extent = measure(context);
    return most(extent.total, extent.live + growth) <= database_bound(context, growth);
}

static bool make_space(struct store_context *context, struct new_entry entry) {
    uint64_t bound = database_bound(context, entry.growth), needed;
    /* If a large entry can never fit, refuse it before evicting anything for it. */
    if (is_large(context, entry) && (needed = measure(context).live + entry.growth) > bound &&
        catalog_expendable_bytes(context->database, entry.holder, LONG_UNUSED_US) < needed - bound)
        return refuse_large(context, entry);
    while ((needed = measure(context).live + entry.growth) > bound &&
           evict_fairly(context, entry, (needed - bound) / 2)) {
    }
    /* Free pages go back to the disk even if eviction failed, so its problem is put aside. */
    CLEANUP(buffer_free) struct buffer problem = buffer_take(&context->database->problem);
    while (!fits(context, entry.growth) && space_shrink(context)) {
    }
    if (problem.size > 0)
        context->database->problem.size = 0;
    buffer_append(&context->database->problem, buffer_span(&problem));
    return context->database->problem.size == 0 && !(needed > bound && *context->is_stopping);
}

static bool make_space_in_share(struct store_context *context, uid_t user, uint64_t size) {
    uint64_t bound = context->bounds.user_bytes, needed;
    bool can_fit = catalog_share(context->database, user).pinned_bytes + size <= bound;
    while (can_fit && (needed = catalog_share(context->database, user).bytes + size) > bound)
        can_fit = evict(context, user, ANY_ENTRIES, needed - bound - 1);
    return can_fit || refuse(context, size, "does not fit in its user's share; raise --user-store");
}

/* Eviction commits its own transactions, so another daemon can take the space before we do. */
static bool begin_growing(struct store_context *context, struct new_entry entry) {
    enum { MOST_RACES = 16 };
    for (int race = 0; race < MOST_RACES; race++) {
        if (!make_space(context, entry) ||
            !begin(context, entry.growth, entry.growth + ENTRY_WAL_BYTES))
            return false;
        if (fits(context, entry.growth))
            return true;
        database_end(context->database, false);
    }
    return database_fail(context->database,
                         "other daemons keep filling the space that is freed; %s",
                         advice_for_more_space(context));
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
    return make_space_in_share(context, holder, size) &&
           begin_growing(context, (struct new_entry){holder, size, growth});
}

bool space_begin_adding_error(struct store_context *context, uid_t holder, uint64_t size) {
    uint64_t growth = with_overhead(size) + SPLIT_BYTES;
    while (catalog_share(context->database, holder).bytes + size > context->bounds.user_bytes) {
        if (!evict(context, holder, ERRORS_ONLY, size))
            return false;
    }
    while (measure(context).live + growth > database_bound(context, growth)) {
        if (!evict(context, EVERY_USER, ERRORS_ONLY, size) &&
            !evict(context, EVERY_USER, LONG_UNUSED_ONLY, size))
            return false;
    }
    return space_begin_adding(context, holder, size);
}

bool space_try_writing(struct store_context *context, uint64_t size) {
    return context->bounds.max_bytes >= LEAST_STORE_BYTES &&
           free_bytes_at(context->database->directory) > 2 * size + ENTRY_WAL_BYTES &&
           database_end(
               context->database,
               begin_growing(context, (struct new_entry){EVERY_USER, 0, SPLIT_BYTES}) &&
                   database_run(context->database, "INSERT INTO totals VALUES (0, 0)", NULL) &&
                   database_run(context->database,
                                "DELETE FROM totals WHERE rowid = last_insert_rowid()", NULL));
}

void space_enforce_bounds(struct store_context *context) {
    uint64_t bound = context->bounds.user_bytes;
    if (context->bounds.max_bytes < LEAST_STORE_BYTES || context->file->degraded_reason.size > 0)
        return;
    while (bound != NO_USER_BOUND) {
        int64_t user = catalog_largest_holder(context->database, bound);
        if (user == EVERY_USER || !evict(context, user, ANY_ENTRIES,
                                         catalog_share(context->database, user).bytes - bound - 1))
            break;
    }
    make_space(context, (struct new_entry){.holder = EVERY_USER});
    if (store_file_bytes(context->file) > context->bounds.max_bytes)
        empty_wal(context);
}
