#include "daemon/store/writes.h"

#include "daemon/store/records.h"

/* Every miss checks all the entries of its request. The bound is each user's own, so that nobody
 * can push out another's. */
enum { MOST_ENTRIES_PER_REQUEST = 64 };

static bool release_surplus(struct room *room, const struct entry *entry,
                            struct digest request_digest, uid_t holder) {
    SCOPED_BUFFER(surplus);
    catalog_choose_surplus(room->database, holder, entry, request_digest,
                           MOST_ENTRIES_PER_REQUEST - 1, &surplus);
    return room_release(room, holder, &surplus);
}

void write_entry(struct room *room, const struct entry *entry, uid_t holder) {
    struct database *database = room->database;
    CLEANUP(parts_free) struct parts packed = {0};
    if (room->file->handicap.size > 0)
        return;
    if (!parts_compress(&packed, entry)) {
        database_fail(database, "there is no memory to compress an entry");
        return;
    }
    struct digest digest = digest_of(entry->request);
    uint64_t size = records_size(entry, &packed);
    database_end(database,
                 release_surplus(room, entry, digest, holder) &&
                     (entry->kind == ENTRY_MODULE ? room_begin_adding(room, holder, size)
                                                  : room_begin_adding_error(room, holder, size)) &&
                     (records_examine(database, &entry->id) == RECORD_INTACT ||
                      (catalog_release(database, EVERY_USER, &entry->id) &&
                       records_insert(database, entry, digest, &packed))) &&
                     catalog_hold(database, holder, &entry->id));
}

static bool write_use(struct database *database, const struct entry_use *use, struct buffer *lost) {
    const struct entry_id *id = &use->entry->id;
    if (!catalog_count_hits(database, id, use->hits))
        return false;
    if (use->is_renewed && sqlite3_changes(database->handle) == 0)
        buffer_append(lost, span_of(use, sizeof *use));
    return !use->is_renewed || catalog_hold(database, use->user, id);
}

void write_uses(struct room *room, struct span uses) {
    SCOPED_BUFFER(lost);
    const struct entry_use *use = (const struct entry_use *)uses.data,
                           *end = use + uses.size / sizeof *use;
    bool is_whole = true;
    while (is_whole && use < end) {
        size_t count =
            (size_t)(end - use) < room_step(room) ? (size_t)(end - use) : room_step(room);
        is_whole = room_begin(room, count);
        for (; is_whole && count > 0; count--)
            is_whole = write_use(room->database, use++, &lost);
        is_whole = database_end(room->database, is_whole);
    }
    for (size_t at = 0; is_whole && at < lost.size && !*room->is_stopping; at += sizeof *use) {
        use = (const struct entry_use *)(lost.data + at);
        write_entry(room, use->entry, use->user);
        if (room->has_refused) /* as it was when it was compiled, which is no news */
            room->database->problem.size = 0;
        room->has_refused = false;
        is_whole = room->database->problem.size == 0 &&
                   database_end(room->database,
                                room_begin(room, 1) &&
                                    catalog_count_hits(room->database, &use->entry->id, use->hits));
    }
    if (is_whole)
        room_tidy(room);
}

void write_off_damaged(struct room *room, struct span ids) {
    for (size_t at = 0; at < ids.size; at += sizeof(struct entry_id)) {
        const struct entry_id *id = (const struct entry_id *)(ids.data + at);
        if (!room_begin(room, 1))
            return;
        enum record_state state = records_examine(room->database, id);
        if (state == RECORD_ABSENT)
            records_check_absence(room->database, id);
        database_end(room->database,
                     state == RECORD_DAMAGED && catalog_release(room->database, EVERY_USER, id));
    }
}
