#include "daemon/scheduler/lease_result.h"

#include <sys/param.h>

#include "daemon/cache/manifest.h"
#include "daemon/cache/portable.h"
#include "proto/lease.h"
#include "proto/limits.h"
#include "proto/revalidation.h"

static bool is_valid_item(struct span path, const struct file_record *file) {
    return path.size > 0 && path.size <= LIMIT_PATH_BYTES && !span_has_nul(path) &&
           file->state >= FILE_ABSENT && file->state <= FILE_DIRECTORY &&
           file->identity.size <= FILE_IDENTITY_MAX_BYTES &&
           file->stamp.size <= FILE_STAMP_MAX_BYTES;
}

static void add_item(struct span path, const struct file_record *record,
                     struct manifest_draft *manifest, struct checked_result *result) {
    struct reported_file file = {.state = (enum file_state)record->state};
    bool is_regular = file.state == FILE_REGULAR;
    if (is_regular) {
        memcpy(file.identity, record->identity.data, record->identity.size);
        file.digest = digest_of(record->contents);
        buffer_append(&result->digests, BYTES_OF(file.digest));
        wire_list_add(&result->contents, record->contents.size <= LONGEST_RECALLED_BYTES
                                             ? record->contents
                                             : span_text(""));
        result->lacks_stamp |= record->stamp.size == 0;
    }
    manifest_draft_add(manifest, path, &file, false);
    stamps_append(&result->stamps, file.state, is_regular ? record->stamp : span_text(""));
}

/* Returns what is wrong with the manifest, or NULL. */
static const char *read_manifest(struct span paths, struct span files,
                                 struct manifest_draft *manifest, struct checked_result *result) {
    wire_for_each (path, paths) {
        struct file_record file;
        if (manifest->count == LIMIT_MANIFEST_PATHS)
            return "the result's manifest passes the limit on its number of paths";
        if (!wire_list_next_message(&files, &file_schema, &file) || !is_valid_item(path, &file))
            return "the result's manifest has a malformed path, or a path of unknown state";
        add_item(path, &file, manifest, result);
    }
    return files.size > 0 ? "the result's manifest has more files than paths" : NULL;
}

void lease_result_check(struct span payload, const struct request *request,
                        struct checked_result *result) {
    CLEANUP(manifest_draft_free) struct manifest_draft manifest = {0};
    struct lease_result message;
    if (wire_decode(payload, &lease_result_schema, &message) < 0)
        result->problem = "the result is malformed, or uses a feature that this daemon "
                          "(" KCACHE_RELEASE ") lacks; upgrade or restart kcached";
    else if (message.outputs.size > LIMIT_OUTPUT_BYTES)
        result->problem = "the result passes the limit on the size of its outputs";
    else if (!request->kind->operations->accept_outputs(message.outputs))
        result->problem = "the result's outputs are malformed, or one has no name";
    else
        result->problem = read_manifest(message.paths, message.files, &manifest, result);
    if (result->problem)
        return;
    result->entry = entry_new_identified(ENTRY_MODULE, buffer_span(&request->canonical),
                                         must_span(&manifest.items), message.outputs);
    result->entry->compile_us = MIN(message.took_us, LONGEST_COMPILE_US);
}

void lease_result_keep_stamps(const struct checked_result *result, uid_t user,
                              struct file_cache *cache, struct lru *verified_manifests) {
    if (result->stamps.size > 0 && !result->lacks_stamp)
        manifest_check_vouch(verified_manifests, result->entry, user, must_span(&result->stamps));
    const struct digest *digest = (const struct digest *)must_span(&result->digests).data;
    struct span all_contents = must_span(&result->contents), contents;
    for (struct span stamps = must_span(&result->stamps), stamp; stamps_next(&stamps, &stamp);) {
        if (stamp.data[offsetof(struct stamp_header, state)] != FILE_REGULAR)
            continue;
        file_cache_keep_digest(cache, user, span_skip(stamp, sizeof(struct stamp_header)), *digest);
        if (wire_list_next(&all_contents, &contents) && contents.size > 0)
            file_cache_keep_contents(cache, digest, contents);
        digest++;
    }
}

void checked_result_free(struct checked_result *result) {
    entry_unref(result->entry);
    buffer_free(&result->stamps);
    buffer_free(&result->digests);
    buffer_free(&result->contents);
}
