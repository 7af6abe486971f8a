#include "daemon/store/import_export.h"

#include "daemon/kinds/kinds.h"
#include "daemon/store/writes.h"
#include "proto/limits.h"

void toolchain_copy_free(struct toolchain_copy *toolchain) {
    buffer_free(&toolchain->identity);
    buffer_free(&toolchain->folders);
}

static void release_entry(struct entry **entry) {
    entry_unref(*entry);
}

enum export_result export_entry(struct database *database, const struct entry_id *id, uid_t user,
                                struct span archs, const struct toolchain_copy *toolchain,
                                struct buffer *list) {
    CLEANUP(vector_free) damaged_entries damaged_ids = {0};
    SCOPED_BUFFER(packed);
    CLEANUP(release_entry) struct entry *entry = records_load(database, id, &damaged_ids);
    const struct job_kind *kind =
        entry && entry->kind == ENTRY_MODULE ? job_kind_of(entry->request) : NULL;
    if (!kind || (archs.size > 0 && !wire_list_has(archs, job_label_of(entry->request).arch)))
        return damaged_ids.count > 0 ? EXPORT_DAMAGED : EXPORT_SKIPPED;
    size_t toolkit_dir_count = 0;
    if ((entry->owner != NO_OWNER && entry->owner != user) ||
        (kind->operations->prepare_export &&
         !kind->operations->prepare_export(entry->request, toolchain, user, &toolkit_dir_count)))
        return EXPORT_WITHHELD;
    size_t limit = kind->is_callers ? LIMIT_BUNDLED_BYTES : LIMIT_BUNDLED_MODULE_BYTES;
    if (!portable_pack(entry, toolkit_dir_count, limit, &packed))
        return EXPORT_TOO_LARGE;
    wire_list_add(list, buffer_span(&packed));
    return EXPORT_DONE;
}

static bool import_one(struct store_context *context, const struct import_request *import,
                       struct span packed, struct import_counts *counts) {
    CLEANUP(portable_free) struct portable portable;
    const struct job_kind *kind = job_unpack(packed, &portable);
    if (!kind) {
        /* Errors are skipped. Release 0.3 exports them if it shares a newer daemon's store. */
        counts->is_malformed = entry_kind_of(portable.message.manifest) != ENTRY_COMPILE_ERROR;
        return !counts->is_malformed;
    }
    bool is_foreign =
        kind->operations->move_to_daemon &&
        !kind->operations->move_to_daemon(&portable, &import->toolchain, import->user);
    /* A lent job needs no owner, because its request names its user. */
    bool is_private = !kind->is_lent && (import->is_private || portable.message.is_private);
    CLEANUP(release_entry)
    struct entry *entry = portable_to_entry(&portable, is_private ? import->user : NO_OWNER);
    bool is_present = records_examine(context->database, &entry->id) == RECORD_INTACT;
    if (!import->is_dry_run) {
        if (!store_file_check_writable(context->file))
            return false;
        uint64_t expected = catalog_share(context->database, EVERY_USER).entries + !is_present;
        if (is_present)
            database_end(context->database,
                         space_begin(context, 1) &&
                             catalog_hold(context->database, import->user, &entry->id));
        else
            write_entry(context, entry, import->user);
        if (context->database->problem.size > 0)
            return false;
        uint64_t left = catalog_share(context->database, EVERY_USER).entries;
        counts->evicted += expected > left ? expected - left : 0;
    }
    ++*(is_present ? &counts->present : &counts->added);
    counts->foreign += is_foreign;
    return true;
}

void import_entries(struct store_context *context, const struct import_request *import,
                    struct import_counts *counts) {
    wire_for_each (packed, import->entries) {
        if (!import_one(context, import, packed, counts))
            return;
    }
}
