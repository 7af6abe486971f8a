#include "daemon/store/writes.h"

#include "daemon/store/records.h"

/* Every miss checks all the entries of its request. The bound is each user's own, so that nobody
 * can push out another's. */
enum { MOST_ENTRIES_PER_REQUEST = 64 };

static bool release_surplus(struct store_context *context, const struct entry *entry,
                            struct digest request_digest, uid_t holder) {
    SCOPED_BUFFER(surplus);
    catalog_choose_surplus(context->database, holder, entry, request_digest,
                           MOST_ENTRIES_PER_REQUEST - 1, &surplus);
    return space_release(context, holder, &surplus);
}

void write_entry(struct store_context *context, const struct entry *entry, uid_t holder) {
    struct database *database = context->database;
    CLEANUP(parts_free) struct parts packed = {0};
    if (context->file->degraded_reason.size > 0)
        return;
    if (!parts_compress(&packed, entry)) {
        database_fail(database, "there is no memory to compress an entry");
        return;
    }
    struct digest digest = digest_of(entry->request);
    uint64_t size = records_size(entry, &packed);
    database_end(database, release_surplus(context, entry, digest, holder) &&
                               (entry->kind == ENTRY_MODULE
                                    ? space_begin_adding(context, holder, size)
                                    : space_begin_adding_error(context, holder, size)) &&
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

void write_uses(struct store_context *context, struct span uses) {
    SCOPED_BUFFER(lost);
    const struct entry_use *use = (const struct entry_use *)uses.data,
                           *end = use + uses.size / sizeof *use;
    bool is_whole = true;
    while (is_whole && use < end) {
        size_t count =
            (size_t)(end - use) < space_step(context) ? (size_t)(end - use) : space_step(context);
        is_whole = space_begin(context, count);
        for (; is_whole && count > 0; count--)
            is_whole = write_use(context->database, use++, &lost);
        is_whole = database_end(context->database, is_whole);
    }
    for (size_t at = 0; is_whole && at < lost.size && !*context->is_stopping; at += sizeof *use) {
        use = (const struct entry_use *)(lost.data + at);
        write_entry(context, use->entry, use->user);
        if (context->has_refused) /* as it was when it was compiled, which is no news */
            context->database->problem.size = 0;
        context->has_refused = false;
        is_whole =
            context->database->problem.size == 0 &&
            database_end(context->database,
                         space_begin(context, 1) &&
                             catalog_count_hits(context->database, &use->entry->id, use->hits));
    }
    if (is_whole)
        space_tidy(context);
}

void write_off_damaged(struct store_context *context, struct span ids) {
    for (size_t at = 0; at < ids.size; at += sizeof(struct entry_id)) {
        const struct entry_id *id = (const struct entry_id *)(ids.data + at);
        if (!space_begin(context, 1))
            return;
        enum record_state state = records_examine(context->database, id);
        if (state == RECORD_ABSENT)
            records_check_absence(context->database, id);
        database_end(context->database,
                     state == RECORD_DAMAGED && catalog_release(context->database, EVERY_USER, id));
    }
}
