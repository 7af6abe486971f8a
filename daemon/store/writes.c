#include "daemon/store/writes.h"

#include <sys/param.h>

/* Every miss checks all the entries of its request, so their number is limited. The limit applies
 * to each user separately, so that nobody can push out another user's entries. */
enum { MOST_ENTRIES_PER_REQUEST = 64 };

/* A miss also reads all their manifests, so a request keeps fewer entries if those are large. */
static size_t most_entries_like(const struct entry *entry) {
    enum { MANIFEST_BYTES = 32 << 20, FEWEST = 8 };
    return MIN(MAX(MANIFEST_BYTES / (entry->manifest.size + 1), FEWEST), MOST_ENTRIES_PER_REQUEST);
}

void write_entry(struct store_context *context, const struct entry *entry, uid_t holder) {
    struct database *database = context->database;
    CLEANUP(vector_free) entry_selection oldest = {0};
    CLEANUP(record_blobs_free) struct record_blobs packed = {0};
    if (context->file->degraded_reason.size > 0)
        return;
    if (!record_blobs_compress(&packed, entry)) {
        database_fail(database, "there is no memory to compress an entry");
        return;
    }
    struct digest digest = digest_of(entry->request);
    uint64_t size = records_size(entry, &packed);
    catalog_select_oldest_variants(database, holder, entry, digest, most_entries_like(entry) - 1,
                                   &oldest);
    bool is_ok = space_release(context, holder, &oldest) &&
                 (entry->kind == ENTRY_MODULE ? space_begin_adding(context, holder, size)
                                              : space_begin_adding_error(context, holder, size));
    if (is_ok && records_examine(database, &entry->id) != RECORD_INTACT)
        is_ok = catalog_release(database, EVERY_USER, &entry->id) &&
                records_insert(database, entry, digest, &packed);
    database_end(database, is_ok && catalog_hold(database, holder, &entry->id));
}

static bool write_use(struct database *database, const struct entry_use *use, entry_uses *evicted) {
    if (!catalog_count_hits(database, &use->entry->id, use->hits))
        return false;
    if (use->adds_holder && sqlite3_changes(database->handle) == 0)
        (void)vector_push(evicted, *use);
    return !use->adds_holder || catalog_hold(database, use->user, &use->entry->id);
}

void write_uses(struct store_context *context, const entry_uses *uses) {
    CLEANUP(vector_free) entry_uses evicted = {0};
    bool is_ok = true;
    for (size_t next = 0; is_ok && next < uses->count;) {
        size_t count = MIN(uses->count - next, space_entries_per_transaction(context));
        for (is_ok = space_begin(context, count); is_ok && count > 0; count--)
            is_ok = write_use(context->database, &uses->items[next++], &evicted);
        is_ok = database_end(context->database, is_ok);
    }
    for (size_t i = 0; is_ok && i < evicted.count && !*context->is_stopping; i++) {
        const struct entry_use *use = &evicted.items[i];
        write_entry(context, use->entry, use->user);
        if (context->has_refused) /* the refusal was reported when the entry was compiled */
            context->database->problem.size = 0;
        context->has_refused = false;
        is_ok = context->database->problem.size == 0 &&
                database_end(context->database,
                             space_begin(context, 1) &&
                                 catalog_count_hits(context->database, &use->entry->id, use->hits));
    }
    if (is_ok)
        space_enforce_bounds(context);
}

void write_drop_damaged(struct store_context *context, const damaged_entries *ids) {
    vector_for_each (id, ids) {
        if (!space_begin(context, 1))
            return;
        enum record_state state = records_examine(context->database, id);
        if (state == RECORD_ABSENT)
            records_check_absence(context->database, id);
        database_end(context->database,
                     state == RECORD_DAMAGED && catalog_release(context->database, EVERY_USER, id));
    }
}
