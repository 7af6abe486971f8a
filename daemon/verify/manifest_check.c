#include "daemon/verify/manifest_check.h"

enum { MOST_UNFROZEN_BYTES = 256 << 10 };

/* The requests that one PREFACE stands before. */
struct batch {
    unsigned references;
    uint64_t first_id, last_id;
    struct buffer paths, stamps;
    struct map shared_checks;
    size_t charged_bytes;
};

struct shared_check {
    struct map_node node;
    struct verified_manifest_key key;
    enum verdict verdict;
    struct check_token proof;
    uint64_t open_stamp_query;
    struct list waiters;
};

static void batch_release(struct check_context *check_context, struct batch **reference) {
    struct batch *batch = *reference;
    *reference = NULL;
    if (!batch || --batch->references > 0)
        return;
    endpoint_refund(check_context->endpoint, batch->charged_bytes);
    buffer_free(&batch->paths);
    buffer_free(&batch->stamps);
    map_clear(&batch->shared_checks, map_node_free);
    free(batch);
}

static void batch_charge(struct check_context *check_context, struct batch *batch, size_t bytes) {
    batch->charged_bytes += bytes;
    endpoint_charge(check_context->endpoint, bytes);
}

void check_context_init(struct check_context *check_context, struct endpoint *endpoint,
                        struct verified_manifests *verified_manifests) {
    *check_context =
        (struct check_context){.endpoint = endpoint, .verified_manifests = verified_manifests};
    verified_manifests_init(&check_context->unfrozen, MOST_UNFROZEN_BYTES);
}

void check_context_free(struct check_context *check_context) {
    batch_release(check_context, &check_context->batch);
    verified_manifests_clear(&check_context->unfrozen);
}

void check_context_take_batch_header(struct check_context *check_context,
                                     const struct batch_header_message *batch_header) {
    check_context->takes_stamp_queries = true;
    check_context->is_observer |= batch_header->is_observer != 0;
    batch_release(check_context, &check_context->batch);
    if (batch_header->first_id == 0)
        return;
    struct batch *batch = check_context->batch = must_alloc(sizeof *batch);
    *batch = (struct batch){
        .references = 1, .first_id = batch_header->first_id, .last_id = batch_header->last_id};
    buffer_append(&batch->paths, batch_header->paths);
    buffer_append(&batch->stamps, batch_header->stamps);
    batch_charge(check_context, batch, batch_header->paths.size + batch_header->stamps.size);
}

/* The batch that a request which has just arrived is of, with a reference; or NULL. */
static struct batch *join_batch(struct check_context *check_context, uint32_t request_id) {
    struct batch *batch = check_context->batch;
    bool is_member = batch && request_id >= batch->first_id && request_id <= batch->last_id;
    if (is_member) {
        batch->references++;
        batch->first_id = request_id + 1ULL; /* an id that is used again is a later request's */
    }
    if (!is_member || request_id == batch->last_id)
        batch_release(check_context, &check_context->batch);
    return is_member ? batch : NULL;
}

void check_context_pass_over(struct check_context *check_context, uint32_t request_id) {
    batch_release(check_context, &(struct batch *){join_batch(check_context, request_id)});
}

void manifest_check_init(struct manifest_check *manifest_check, struct check_context *check_context,
                         uint32_t request_id, file_view_checked done, void *owner) {
    *manifest_check = (struct manifest_check){.check_context = check_context,
                                              .batch = join_batch(check_context, request_id),
                                              .request_id = request_id,
                                              .done = done,
                                              .owner = owner};
    list_init(&manifest_check->waiting);
}

/* Those that wait for one that has no verdict are of its connection, and end with it. */
void manifest_check_free(struct manifest_check *manifest_check) {
    list_remove(&manifest_check->waiting);
    batch_release(manifest_check->check_context, &manifest_check->batch);
}

static void send_stamp_query(struct manifest_check *manifest_check,
                             struct stamp_query_message stamp_query) {
    struct check_context *check_context = manifest_check->check_context;
    stamp_query.number = ++check_context->last_stamp_query;
    manifest_check->proof = (struct check_token){true, stamp_query.number};
    endpoint_send(check_context->endpoint, MESSAGE_STAMP_QUERY, manifest_check->request_id,
                  &stamp_query_schema, &stamp_query, -1);
}

/* The view has just seen all of the manifest. */
static void learn_from_view(struct manifest_check *manifest_check) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct check_context *check_context = manifest_check->check_context;
    manifest_check->proof =
        (struct check_token){.exists = manifest_check->entry->manifest.size == 0};
    if (manifest_check->proof.exists || !check_context->takes_stamp_queries ||
        !file_view_list_stamps(manifest_check->view, manifest_check->entry->manifest, &paths,
                               &stamps))
        return;
    verified_manifests_forget(&check_context->unfrozen, &manifest_check->key);
    verified_manifests_remember(check_context->verified_manifests, &manifest_check->key,
                                must_span(&paths), must_span(&stamps));
    send_stamp_query(manifest_check, (struct stamp_query_message){.paths = buffer_span(&paths),
                                                                  .stamps = buffer_span(&stamps)});
}

void manifest_check_conclude(struct manifest_check *manifest_check, const struct entry *entry) {
    manifest_check->entry = entry;
    manifest_check->key.manifest = entry->manifest_digest;
    learn_from_view(manifest_check);
}

static enum verdict check_alone(struct manifest_check *manifest_check);

static void report(struct manifest_check *manifest_check, enum verdict verdict) {
    if (verdict != VERDICT_PENDING)
        manifest_check->done(manifest_check->owner, verdict);
}

/* Where it differs, each must see for itself how. */
// NOLINTBEGIN(misc-no-recursion): a waiter leads no finding, so this nests once
static enum verdict share(struct manifest_check *manifest_check, enum verdict verdict) {
    struct shared_check *shared_check = manifest_check->shared_check;
    if (!shared_check || verdict == VERDICT_PENDING)
        return verdict;
    manifest_check->shared_check = NULL;
    shared_check->verdict = verdict;
    shared_check->proof = manifest_check->proof;
    for (struct list *item; (item = list_pop(&shared_check->waiters));) {
        struct manifest_check *waiter = CONTAINER_OF(item, struct manifest_check, waiting);
        waiter->proof = shared_check->proof;
        report(waiter, verdict == VERDICT_HOLDS ? verdict : check_alone(waiter));
    }
    return verdict;
}

static enum verdict after_view(struct manifest_check *manifest_check, enum verdict verdict) {
    if (verdict == VERDICT_HOLDS)
        learn_from_view(manifest_check);
    return share(manifest_check, verdict);
}

static void on_view_checked(void *owner, enum verdict verdict) {
    report(owner, after_view(owner, verdict));
}

static enum verdict check_by_view(struct manifest_check *manifest_check) {
    const struct entry *entry = manifest_check->entry;
    manifest_check->has_missed =
        true; /* what the view has seen makes its further checks the cheaper */
    return after_view(manifest_check,
                      file_view_check(manifest_check->view, entry->manifest,
                                      entry_is_held_by(entry, manifest_check->key.user),
                                      on_view_checked, manifest_check));
}

/* That a user has a checklist shows that they know its paths. */
static const struct verified_manifest *
find_verified_manifest(const struct manifest_check *manifest_check) {
    struct check_context *check_context = manifest_check->check_context;
    const struct verified_manifest *unfrozen =
        verified_manifests_find(&check_context->unfrozen, &manifest_check->key);
    return unfrozen
               ? unfrozen
               : verified_manifests_find(check_context->verified_manifests, &manifest_check->key);
}

static enum verdict check_alone(struct manifest_check *manifest_check) {
    const struct batch *batch = manifest_check->batch;
    const struct verified_manifest *verified_manifest =
        manifest_check->check_context->takes_stamp_queries && !manifest_check->has_missed
            ? find_verified_manifest(manifest_check)
            : NULL;
    if (!verified_manifest)
        return check_by_view(manifest_check);
    if (verified_manifest->paths_size == 0) {
        manifest_check->proof = (struct check_token){.exists = true};
        return share(manifest_check, VERDICT_HOLDS);
    }
    if (batch &&
        span_equal(verified_manifest_paths(verified_manifest), buffer_span(&batch->paths))) {
        manifest_check->proof = (struct check_token){true, PROOF_IN_BATCH_HEADER};
        return stamps_are_known(buffer_span(&batch->stamps),
                                verified_manifest_known(verified_manifest))
                   ? share(manifest_check, VERDICT_HOLDS)
                   : check_by_view(manifest_check);
    }
    manifest_check->is_querying_stamps = true;
    manifest_check->queried_paths_key = verified_manifest->paths_key;
    send_stamp_query(manifest_check, (struct stamp_query_message){
                                         .paths = verified_manifest_paths(verified_manifest),
                                         .known = verified_manifest_known(verified_manifest)});
    manifest_check->open_stamp_query = manifest_check->proof.stamp_query;
    if (manifest_check->shared_check)
        manifest_check->shared_check->open_stamp_query = manifest_check->open_stamp_query;
    return VERDICT_PENDING;
}
// NOLINTEND(misc-no-recursion)

enum verdict manifest_check_run(struct manifest_check *manifest_check, const struct entry *entry) {
    struct batch *batch = manifest_check->batch;
    manifest_check->entry = entry;
    manifest_check->key.manifest = entry->manifest_digest;
    manifest_check->proof = (struct check_token){.exists = true};
    manifest_check->open_stamp_query = 0;
    if (entry->manifest.size == 0)
        return VERDICT_HOLDS;
    struct span key = span_of(&manifest_check->key, sizeof manifest_check->key);
    struct shared_check *shared_check =
        batch ? (struct shared_check *)map_find(&batch->shared_checks, key) : NULL;
    if (shared_check && shared_check->verdict == VERDICT_PENDING) {
        list_append(&shared_check->waiters, &manifest_check->waiting);
        manifest_check->open_stamp_query = shared_check->open_stamp_query;
    }
    if (shared_check && shared_check->verdict != VERDICT_DIFFERS) {
        manifest_check->proof = shared_check->proof;
        return shared_check->verdict;
    }
    if (batch && !shared_check) {
        shared_check = manifest_check->shared_check = must_alloc(sizeof *shared_check);
        shared_check->key = manifest_check->key;
        list_init(&shared_check->waiters);
        map_insert(&batch->shared_checks, &shared_check->node,
                   span_of(&shared_check->key, key.size));
        batch_charge(manifest_check->check_context, batch, sizeof *shared_check);
    }
    return check_alone(manifest_check);
}

static void thaw(struct manifest_check *manifest_check, struct span all_paths,
                 struct stamps_message answer) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct span stamp;
    size_t index = 0;
    wire_for_each (path, all_paths) {
        if (!stamps_next(&answer.stamps, &stamp))
            return;
        if (index >= answer.frozen.size || !answer.frozen.data[index]) {
            wire_list_add(&paths, path);
            buffer_append(&stamps, stamp);
        }
        index++;
    }
    verified_manifests_remember(&manifest_check->check_context->unfrozen, &manifest_check->key,
                                must_span(&paths), must_span(&stamps));
}

bool manifest_check_take_stamps(struct manifest_check *manifest_check, struct span payload) {
    struct stamps_message answer;
    if (!manifest_check->is_querying_stamps || wire_decode(payload, &stamps_schema, &answer) < 0)
        return false;
    manifest_check->is_querying_stamps = false;
    if (manifest_check->shared_check)
        manifest_check->shared_check->open_stamp_query = 0;
    /* It may have been forgotten, or thawed, since the question. */
    const struct verified_manifest *verified_manifest =
        answer.frozen.size > 0 ? find_verified_manifest(manifest_check) : NULL;
    if (verified_manifest && answer.are_known &&
        span_equal(BYTES_OF(verified_manifest->paths_key),
                   BYTES_OF(manifest_check->queried_paths_key)))
        thaw(manifest_check, verified_manifest_paths(verified_manifest), answer);
    report(manifest_check,
           answer.are_known ? share(manifest_check, VERDICT_HOLDS) : check_by_view(manifest_check));
    return true;
}
