#include "daemon/store/room.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/process.h"
#include "daemon/store/schema.h"
#include "proto/io.h"
#include "proto/text.h"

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

static bool is_bound_by_disk(const struct room *room) {
    return room->disk_bytes >= LEAST_STORE_BYTES && room->disk_bytes < room->bounds.max_bytes;
}

static uint64_t max_bytes(const struct room *room) {
    return is_bound_by_disk(room) ? room->disk_bytes : room->bounds.max_bytes;
}

static const char *cure_for_lack(const struct room *room) {
    return is_bound_by_disk(room) ? "free some space on its disk" : "raise --max-size";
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
static uint64_t database_bound(const struct room *room, uint64_t growth) {
    return least(database_part(room->bounds.max_bytes, growth),
                 most(database_part(max_bytes(room), growth), room->owned_bytes));
}

size_t room_step(const struct room *room) {
    return most(wal_reserve(max_bytes(room)) / 2 / ENTRY_WAL_BYTES, 1);
}

struct extent {
    uint64_t pages, live; /* bytes of the database, with its unused pages and without */
};

static struct extent measure(struct room *room) {
    uint64_t pages = (uint64_t)database_number(room->database, "PRAGMA page_count", NULL);
    uint64_t unused = (uint64_t)database_number(room->database, "PRAGMA freelist_count", NULL);
    return (struct extent){pages * PAGE_BYTES, (pages - least(unused, pages)) * PAGE_BYTES};
}

void room_measure_disk(struct room *room) {
    uint64_t free_bytes = free_bytes_at(room->database->directory);
    room->disk_bytes = free_bytes == UINT64_MAX ? 0 : free_bytes + store_file_bytes(room->file);
    room->owned_bytes = is_bound_by_disk(room) ? measure(room).pages : 0;
}

static bool wal_has_room(struct room *room, uint64_t growth, uint64_t written) {
    struct extent extent = measure(room);
    uint64_t wal = file_size(room->file->wal_path),
             after = most(extent.pages, extent.live + growth);
    return wal == 0 ||
           most(after, file_size(room->file->path)) + with_overhead(wal + least(written, after)) <=
               usable_bytes(max_bytes(room));
}

/* Writes queue behind each other, so their waits for one stuck program would add up. */
static int patience_ms(const struct room *room, int usual_ms) {
    return monotonic_us() < room->file->obstructed_until_us ? OBSTRUCTED_PATIENCE_MS : usual_ms;
}

static bool take_lock(struct room *room) {
    sqlite3_busy_timeout(room->database->handle, patience_ms(room, BUSY_TIMEOUT_MS));
    bool has_lock = database_begin(room->database);
    sqlite3_busy_timeout(room->database->handle, BUSY_TIMEOUT_MS);
    return has_lock;
}

/* Waits for readers, but not for long: it keeps other daemons from writing meanwhile. */
static bool empty_wal(struct room *room) {
    sqlite3_busy_timeout(room->database->handle, patience_ms(room, CHECKPOINT_PATIENCE_MS / 10));
    bool is_busy = database_number(room->database, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    sqlite3_busy_timeout(room->database->handle, BUSY_TIMEOUT_MS);
    if (is_busy) /* at once, if another daemon is at it */
        usleep(1000);
    return room->database->problem.size == 0;
}

static bool begin_with_room_in_wal(struct room *room, uint64_t growth, uint64_t written) {
    struct database *database = room->database;
    if (room->file->handicap.size > 0)
        return database_fail(database, "%s", buffer_text(&room->file->handicap));
    for (uint64_t give_up_us = 0;;) {
        if (!take_lock(room) || schema_format(database) != STORE_FORMAT)
            return database_end(database, false);
        if (wal_has_room(room, growth, written))
            return true;
        database_end(database, false);
        if (give_up_us > 0 && monotonic_us() > give_up_us)
            return database_fail(database, "a reader keeps its WAL from being emptied; end any "
                                           "program that has store.db open");
        if (!empty_wal(room))
            return false;
        if (give_up_us == 0)
            give_up_us = monotonic_us() + patience_ms(room, CHECKPOINT_PATIENCE_MS) * 1000ULL;
    }
}

static bool begin(struct room *room, uint64_t growth, uint64_t written) {
    bool has_begun = begin_with_room_in_wal(room, growth, written);
    room->file->obstructed_until_us = has_begun ? 0 : monotonic_us() + OBSTRUCTION_MEMORY_US;
    return has_begun;
}

bool room_begin(struct room *room, size_t entries) {
    return begin(room, 0, entries * ENTRY_WAL_BYTES);
}

bool room_release(struct room *room, int64_t user, const struct buffer *chosen) {
    bool is_whole = true;
    for (size_t next = 0, count = chosen_count(chosen); is_whole && next < count;) {
        size_t end = least(next + room_step(room), count);
        is_whole = !*room->is_stopping && room_begin(room, end - next);
        for (; is_whole && next < end; next++)
            is_whole = catalog_release(room->database, user, &chosen_at(chosen, next)->id);
        is_whole = database_end(room->database, is_whole);
    }
    return is_whole;
}

bool room_shrink(struct room *room) {
    char script[64];
    uint64_t pages = most(wal_reserve(max_bytes(room)) / 2 / MOVE_WAL_BYTES, 1);
    struct extent before = measure(room);
    snprintf(script, sizeof script, "PRAGMA incremental_vacuum(%u)", (unsigned)pages);
    if (before.pages > before.live && !*room->is_stopping &&
        database_end(room->database, begin(room, 0, pages * MOVE_WAL_BYTES) &&
                                         database_execute(room->database, script)) &&
        measure(room).pages != before.pages)
        return true;
    empty_wal(room); /* which is when the file gets shorter */
    return false;
}

/* Choosing reads every entry's row, so it chooses for a while ahead. False if nothing went. */
static bool evict_matching(struct room *room, int64_t user, struct manage_message filter,
                           uint64_t wanted_bytes) {
    SCOPED_BUFFER(chosen);
    struct share before = catalog_share(room->database, user);
    filter.flags |= MANAGE_SPARE_PINNED;
    filter.order = ORDER_EVICTION;
    filter.limit = before.entries / 100 + 1;
    int changes = sqlite3_total_changes(room->database->handle);
    catalog_choose(room->database, user, &filter, &chosen);
    size_t count = 0;
    for (uint64_t bytes = 0;
         count < chosen_count(&chosen) && bytes <= most(wanted_bytes, before.bytes / 100); count++)
        bytes += chosen_at(&chosen, count)->size;
    chosen.size = count * sizeof(struct chosen);
    if (chosen.size == 0 || !room_release(room, user, &chosen))
        return false;
    /* Another daemon may have been quicker. But a row that an index has lost never goes. */
    return sqlite3_total_changes(room->database->handle) != changes ||
           catalog_share(room->database, user).bytes != before.bytes;
}

static bool evict_some(struct room *room, int64_t user, uint64_t unused_us, uint64_t wanted_bytes) {
    return evict_matching(room, user, (struct manage_message){.unused_us = unused_us},
                          wanted_bytes);
}

static bool evict_errors(struct room *room, int64_t user, uint64_t wanted_bytes) {
    return evict_matching(room, user, (struct manage_message){.flags = MANAGE_ERRORS_ONLY},
                          wanted_bytes);
}

/* The entry that room is being made for. */
struct newcomer {
    int64_t holder; /* EVERY_USER if there is none */
    uint64_t size, growth;
};

static bool refuse(struct room *room, uint64_t size, const char *reason) {
    SCOPED_BUFFER(amount);
    text_append_size(&amount, size);
    room->has_refused = room->database->problem.size == 0;
    return database_fail(room->database, "an entry of %s was not stored, as it %s",
                         buffer_text(&amount), reason);
}

static bool is_large(const struct room *room, struct newcomer newcomer) {
    return newcomer.holder != EVERY_USER && !user_is_privileged((uid_t)newcomer.holder) &&
           newcomer.size > max_bytes(room) / 8;
}

static bool refuse_large(struct room *room, struct newcomer newcomer) {
    SCOPED_BUFFER(reason);
    buffer_printf(&reason, "would push out other users' entries; %s", cure_for_lack(room));
    return refuse(room, newcomer.size, buffer_text(&reason));
}

/* A user who holds over half of a full store, or brings a large entry, makes room alone, but for
 * what nobody uses any more. */
static bool evict_fairly(struct room *room, struct newcomer newcomer, uint64_t wanted_bytes) {
    int64_t user = is_large(room, newcomer)
                       ? newcomer.holder
                       : catalog_largest_holder(
                             room->database, catalog_share(room->database, EVERY_USER).bytes / 2);
    if (user != EVERY_USER && (evict_some(room, EVERY_USER, LONG_UNUSED_US, wanted_bytes) ||
                               evict_some(room, user, 0, wanted_bytes)))
        return true;
    if (is_large(room, newcomer))
        return refuse_large(room, newcomer);
    if (room->database->problem.size == 0 && evict_some(room, EVERY_USER, 0, wanted_bytes))
        return true;
    return !*room->is_stopping &&
           database_fail(room->database,
                         "it is full, and nothing can be evicted; unpin entries, "
                         "%s, or run kcache verify",
                         cure_for_lack(room));
}

static bool fits(struct room *room, uint64_t growth) {
    struct extent extent = measure(room);
    return most(extent.pages, extent.live + growth) <= database_bound(room, growth);
}

static bool make_room(struct room *room, struct newcomer newcomer) {
    uint64_t bound = database_bound(room, newcomer.growth), needed;
    if (is_large(room, newcomer) && (needed = measure(room).live + newcomer.growth) > bound &&
        catalog_expendable_bytes(room->database, newcomer.holder, LONG_UNUSED_US) < needed - bound)
        return refuse_large(room, newcomer); /* before its user has lost anything for it */
    while ((needed = measure(room).live + newcomer.growth) > bound &&
           evict_fairly(room, newcomer, (needed - bound) / 2)) {
    }
    struct buffer problem = buffer_take(&room->database->problem); /* unused pages go in any case */
    while (!fits(room, newcomer.growth) && room_shrink(room)) {
    }
    if (problem.size > 0)
        room->database->problem.size = 0;
    buffer_append(&room->database->problem, buffer_span(&problem));
    buffer_free(&problem);
    return room->database->problem.size == 0 && !(needed > bound && *room->is_stopping);
}

static bool make_room_in_share(struct room *room, uid_t user, uint64_t size) {
    uint64_t bound = room->bounds.user_bytes, needed;
    bool can_fit = catalog_share(room->database, user).pinned_bytes + size <= bound;
    while (can_fit && (needed = catalog_share(room->database, user).bytes + size) > bound)
        can_fit = evict_some(room, user, 0, needed - bound - 1);
    return can_fit || refuse(room, size, "does not fit in its user's share; raise --user-store");
}

static bool begin_growing(struct room *room, struct newcomer newcomer) {
    enum { MOST_RACES = 16 };
    for (int race = 0; race < MOST_RACES; race++) {
        if (!make_room(room, newcomer) ||
            !begin(room, newcomer.growth, newcomer.growth + ENTRY_WAL_BYTES))
            return false;
        if (fits(room, newcomer.growth))
            return true;
        database_end(room->database, false);
    }
    return database_fail(room->database, "other daemons keep taking the room; %s",
                         cure_for_lack(room));
}

bool room_begin_adding(struct room *room, uid_t holder, uint64_t size) {
    enum { EMPTY_DATABASE_BYTES = 16 * PAGE_BYTES };
    uint64_t growth = with_overhead(size) + SPLIT_BYTES;
    if (room->bounds.max_bytes < LEAST_STORE_BYTES)
        return database_fail(room->database, "it may not grow; raise --max-size to 256K or more");
    if (EMPTY_DATABASE_BYTES + growth > database_bound(room, growth))
        return refuse(room, size,
                      is_bound_by_disk(room)
                          ? "is too large for the disk; free three times as much"
                          : "is too large for --max-size; raise that to three times as much");
    return make_room_in_share(room, holder, size) &&
           begin_growing(room, (struct newcomer){holder, size, growth});
}

bool room_begin_adding_error(struct room *room, uid_t holder, uint64_t size) {
    uint64_t growth = with_overhead(size) + SPLIT_BYTES;
    while (catalog_share(room->database, holder).bytes + size > room->bounds.user_bytes) {
        if (!evict_errors(room, holder, size))
            return false;
    }
    while (measure(room).live + growth > database_bound(room, growth)) {
        if (!evict_errors(room, EVERY_USER, size) &&
            !evict_some(room, EVERY_USER, LONG_UNUSED_US, size))
            return false;
    }
    return room_begin_adding(room, holder, size);
}

bool room_try_writing(struct room *room, uint64_t size) {
    return room->bounds.max_bytes >= LEAST_STORE_BYTES &&
           free_bytes_at(room->database->directory) > 2 * size + ENTRY_WAL_BYTES &&
           database_end(
               room->database,
               begin_growing(room, (struct newcomer){EVERY_USER, 0, SPLIT_BYTES}) &&
                   database_run(room->database, "INSERT INTO totals VALUES (0, 0)", NULL) &&
                   database_run(room->database,
                                "DELETE FROM totals WHERE rowid = last_insert_rowid()", NULL));
}

void room_tidy(struct room *room) {
    uint64_t bound = room->bounds.user_bytes;
    if (room->bounds.max_bytes < LEAST_STORE_BYTES || room->file->handicap.size > 0)
        return;
    for (int64_t user;
         bound != NO_USER_BOUND &&
         (user = catalog_largest_holder(room->database, bound)) != EVERY_USER &&
         evict_some(room, user, 0, catalog_share(room->database, user).bytes - bound - 1);) {
    }
    make_room(room, (struct newcomer){.holder = EVERY_USER});
    if (store_file_bytes(room->file) > room->bounds.max_bytes)
        empty_wal(room);
}
