#include "daemon/store/import_export.h"

#include "daemon/cache/portable.h"
#include "daemon/cache/relocation.h"
#include "daemon/request/request.h"
#include "daemon/store/records.h"
#include "daemon/store/writes.h"
#include "proto/limits.h"

void toolchain_copy_free(struct toolchain_copy *toolchain) {
    buffer_free(&toolchain->identity);
    buffer_free(&toolchain->folders);
}

static void release_entry(struct entry **entry) {
    entry_unref(*entry);
}

/* The identity goes on with the headers' mtimes, which only some requests have. */
static bool has_toolchain(const struct job_message *job, const struct toolchain_copy *toolchain) {
    return job->toolchain.size >= sizeof(struct key) &&
           span_starts_with(buffer_span(&toolchain->identity), job->toolchain);
}

enum export_result transfer_export(struct database *database, const struct entry_id *id, uid_t user,
                                   struct span archs, const struct toolchain_copy *toolchain,
                                   struct buffer *list) {
    SCOPED_BUFFER(damaged_ids);
    SCOPED_BUFFER(packed);
    struct job_message job;
    CLEANUP(release_entry) struct entry *entry = records_load(database, id, &damaged_ids);
    if (!entry || entry->kind != ENTRY_MODULE ||
        wire_decode(entry->request, &job_schema, &job) < 0 ||
        (archs.size > 0 && !wire_list_has(archs, job.arch)))
        return damaged_ids.size > 0 ? EXPORT_DAMAGED : EXPORT_PASSED_OVER;
    uid_t lender = user;
    lent_toolchain_read(job.toolchain, &lender, &(struct span){0});
    if (lender != user || (entry->owner != NO_OWNER && entry->owner != user))
        return EXPORT_WITHHELD;
    bool has_places = has_toolchain(&job, toolchain) && !(job.flags & COMPILE_RAW);
    size_t place_count =
        has_places ? wire_list_count(places_matching(job.options, buffer_span(&toolchain->folders)))
                   : 0;
    if (!portable_pack(entry, place_count, LIMIT_BUNDLED_BYTES, &packed))
        return EXPORT_TOO_LARGE;
    wire_list_add(list, buffer_span(&packed));
    return EXPORT_DONE;
}

/* A link's request has its units in it, and they the places where they were compiled. */
static bool has_units_from_elsewhere(const struct job_message *job, struct span folders) {
    struct span inputs = job->link_inputs;
    for (struct link_record input; wire_list_next_message(&inputs, &link_schema, &input);) {
        struct module_body unit;
        if (!input.is_unit || (job->flags & COMPILE_RAW) ||
            wire_skim(input.bytes, &module_body_schema, &unit) < 0)
            continue;
        wire_for_each (folder, folders) {
            if (!span_contains(unit.options, folder.data))
                return true;
        }
    }
    return false;
}

/* Its exporter's toolkit had moved since, so nothing says which of its options are places. */
static bool has_untold_places_elsewhere(const struct portable *portable, struct span folders) {
    const struct job_message *job = &portable->job;
    return portable->places.size == 0 && !(job->flags & COMPILE_RAW) &&
           job->link_inputs.size == 0 && places_matching(job->options, folders).size == 0;
}

/* What cannot move to this toolkit is kept as it is, for a daemon that has the other. */
static struct entry *settle(struct portable *portable, const struct import_order *order,
                            bool *is_foreign) {
    SCOPED_BUFFER(places);
    SCOPED_BUFFER(toolchain);
    struct span rest, folders = buffer_span(&order->toolchain.folders);
    uid_t owner = order->is_private || portable->message.is_private ? order->user : NO_OWNER;
    bool is_lent = lent_toolchain_read(portable->job.toolchain, &(uid_t){0}, &rest);
    if (is_lent) { /* its key has the user in it */
        buffer_printf(&toolchain, LENT_TOOLCHAIN_PREFIX "%u", order->user);
        buffer_append(&toolchain, rest);
        portable->job.toolchain = must_span(&toolchain);
        return portable_settle(portable, portable->places, NO_OWNER);
    }
    struct entry *entry = NULL;
    places_append_like(&places, folders, portable->places);
    if (has_toolchain(&portable->job, &order->toolchain) &&
        (portable->places.size == 0 || portable->message.place_count == wire_list_count(folders)))
        entry = portable_settle(portable, must_span(&places), owner);
    *is_foreign = !entry || has_units_from_elsewhere(&portable->job, folders) ||
                  has_untold_places_elsewhere(portable, folders);
    return entry ? entry : portable_settle(portable, portable->places, owner);
}

static bool import_one(struct store_context *context, const struct import_order *order,
                       struct span packed, struct import_counts *counts) {
    CLEANUP(portable_free) struct portable portable;
    bool is_foreign = false;
    if (!portable_unpack(packed, &portable)) {
        /* A daemon of release 0.3 that shares a newer one's store exports its compile errors. */
        counts->is_malformed = entry_kind_of(portable.message.manifest) != ENTRY_COMPILE_ERROR;
        return !counts->is_malformed;
    }
    CLEANUP(release_entry) struct entry *entry = settle(&portable, order, &is_foreign);
    bool is_present = records_examine(context->database, &entry->id) == RECORD_INTACT;
    if (!order->is_dry_run) {
        if (context->file->degraded_reason.size > 0)
            return database_fail(context->database, "%s",
                                 buffer_text(&context->file->degraded_reason));
        uint64_t expected = catalog_share(context->database, EVERY_USER).entries + !is_present;
        if (is_present)
            database_end(context->database,
                         space_begin(context, 1) &&
                             catalog_hold(context->database, order->user, &entry->id));
        else
            write_entry(context, entry, order->user);
        if (context->database->problem.size > 0)
            return false;
        uint64_t left = catalog_share(context->database, EVERY_USER).entries;
        counts->evicted += expected > left ? expected - left : 0;
    }
    ++*(is_present ? &counts->present : &counts->added);
    counts->foreign += is_foreign;
    return true;
}

void transfer_import(struct store_context *context, const struct import_order *order,
                     struct import_counts *counts) {
    wire_for_each (packed, order->entries) {
        if (!import_one(context, order, packed, counts))
            return;
    }
}
