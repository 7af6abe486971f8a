#include "daemon/verify/manifest_check.h"

#include <assert.h>

#include "proto/revalidation.h"

enum { MOST_UNFROZEN_BYTES = 256 << 10 };

/* A user may have several checkouts of the same headers, and each has its own stamps. */
enum { STAMP_SETS = 4 };

struct verified_manifest {
    struct key stamp_sets[STAMP_SETS]; /* the hash of each, the latest first */
    struct key paths_key;
    size_t paths_size; /* the paths follow this struct, as a wire list */
};

struct request_batch {
    unsigned references;
    uint64_t first_id, last_id; /* of the requests that have yet to arrive */
    struct map shared_checks;
};

struct shared_check {
    struct map_node node;
    struct verified_manifest_key key;
    enum verdict verdict;
    struct check_token token;
    struct list waiters; /* of struct manifest_check, while the verdict is pending */
};

static struct span paths_of(const struct verified_manifest *verified) {
    return span_of(verified + 1, verified->paths_size);
}

static struct span known_stamps(const struct verified_manifest *verified) {
    return span_of(verified->stamp_sets, sizeof verified->stamp_sets);
}

static struct span key_of(const struct manifest_check *check) {
    return span_of(&check->key, sizeof check->key);
}

/* The result lasts until the cache is next changed. */
static const struct verified_manifest *find_in(struct lru *cache,
                                               const struct manifest_check *check) {
    return (const struct verified_manifest *)lru_find(cache, key_of(check)).data;
}

static void remember_in(struct lru *cache, const struct manifest_check *check, struct span paths,
                        struct span stamps) {
    SCOPED_BUFFER(value);
    const struct verified_manifest *earlier = find_in(cache, check);
    bool has_same_paths = earlier && span_equal(paths_of(earlier), paths);
    if ((has_same_paths && stamps_are_known(stamps, known_stamps(earlier))) ||
        paths.size > cache->max_bytes / 4)
        return;
    struct verified_manifest verified = {{fast_hash_of(stamps)}, fast_hash_of(paths), paths.size};
    if (has_same_paths)
        memcpy(verified.stamp_sets + 1, earlier->stamp_sets, (STAMP_SETS - 1) * sizeof(struct key));
    buffer_append(&value, span_of(&verified, sizeof verified));
    buffer_append(&value, paths);
    lru_put(cache, key_of(check), must_span(&value));
}

/* A build has hundreds of such manifests, each with megabytes of paths. So only the stamps' hashes
 * are kept, and each query takes the paths from the entry. */
void manifest_check_vouch(struct lru *verified, const struct entry *entry, uid_t user,
                          struct span stamps) {
    struct manifest_check check = {
        .key = {.manifest = entry->manifest_digest, .user = user, .is_callers_job = true}};
    remember_in(verified, &check, span_text(""), stamps);
}

static struct span list_paths(struct span manifest, struct buffer *paths) {
    buffer_reserve(paths, manifest.size);
    for (struct manifest_item item;
         wire_list_next_message(&manifest, &manifest_item_schema, &item);)
        wire_list_add(paths, item.path);
    return must_span(paths);
}

static void batch_release(struct check_context *context, struct request_batch **reference) {
    struct request_batch *batch = *reference;
    *reference = NULL;
    if (!batch || --batch->references > 0)
        return;
    endpoint_refund(context->endpoint, batch->shared_checks.count * sizeof(struct shared_check));
    map_clear(&batch->shared_checks, map_node_free);
    free(batch);
}

void check_context_init(struct check_context *context, struct endpoint *endpoint,
                        struct lru *verified) {
    *context = (struct check_context){.endpoint = endpoint, .verified = verified};
    lru_init(&context->unfrozen, MOST_UNFROZEN_BYTES);
}

void check_context_free(struct check_context *context) {
    batch_release(context, &context->batch);
    lru_clear(&context->unfrozen);
}

void check_context_begin_batch(struct check_context *context, uint64_t first_id, uint64_t last_id) {
    context->takes_stamp_queries = true;
    batch_release(context, &context->batch);
    if (first_id == 0)
        return;
    context->batch = must_alloc(sizeof *context->batch);
    *context->batch =
        (struct request_batch){.references = 1, .first_id = first_id, .last_id = last_id};
}

/* Returns a reference to the batch of a request that has just arrived, or NULL if it has none. */
static struct request_batch *join_batch(struct check_context *context, uint32_t request_id) {
    struct request_batch *batch = context->batch;
    bool is_member = batch && request_id >= batch->first_id && request_id <= batch->last_id;
    if (is_member) {
        batch->references++;
        batch->first_id = request_id + 1ULL; /* an id that is used again is a later request's */
    }
    if (!is_member || request_id == batch->last_id)
        batch_release(context, &context->batch);
    return is_member ? batch : NULL;
}

void check_context_skip_request(struct check_context *context, uint32_t request_id) {
    batch_release(context, &(struct request_batch *){join_batch(context, request_id)});
}

void manifest_check_init(struct manifest_check *check, struct check_context *context,
                         uint32_t request_id, verdict_callback on_verdict, void *owner) {
    *check = (struct manifest_check){.context = context,
                                     .batch = join_batch(context, request_id),
                                     .request_id = request_id,
                                     .on_verdict = on_verdict,
                                     .owner = owner};
    list_init(&check->waiting);
}

/*
 * A check is freed before its verdict only when its connection closes. Its waiters share that
 * connection and are freed too, so none is notified here.
 */
void manifest_check_free(struct manifest_check *check) {
    list_remove(&check->waiting);
    batch_release(check->context, &check->batch);
}

static void send_stamp_query(struct manifest_check *check, struct stamp_query_message query) {
    query.number = ++check->context->last_stamp_query;
    check->token = (struct check_token){true, query.number};
    endpoint_send(check->context->endpoint, MESSAGE_STAMP_QUERY, check->request_id,
                  &stamp_query_schema, &query, -1);
}

/*
 * The view has a report for every file of the manifest. Remember their stamps for the next check,
 * and tell the client, which needs them to repeat the request. Such a query needs no answer.
 */
static void remember_stamps(struct manifest_check *check) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct check_context *context = check->context;
    check->token = (struct check_token){.exists = check->entry->manifest.size == 0};
    if (check->token.exists || !context->takes_stamp_queries ||
        !file_view_list_stamps(check->file_view, check->entry->manifest, &paths, &stamps))
        return;
    if (check->key.is_callers_job) {
        manifest_check_vouch(context->verified, check->entry, check->key.user, must_span(&stamps));
        return;
    }
    lru_forget(&context->unfrozen, key_of(check));
    remember_in(context->verified, check, must_span(&paths), must_span(&stamps));
    send_stamp_query(check, (struct stamp_query_message){.paths = buffer_span(&paths),
                                                         .stamps = buffer_span(&stamps)});
}

void manifest_check_adopt(struct manifest_check *check, const struct entry *entry) {
    check->entry = entry;
    check->key.manifest = entry->manifest_digest;
    remember_stamps(check);
}

static enum verdict check_alone(struct manifest_check *check);

static void report(struct manifest_check *check, enum verdict verdict) {
    if (verdict != VERDICT_PENDING)
        check->on_verdict(check->owner, verdict);
}

/* If the manifest differs, each waiter checks for itself, as its own view must learn how. */
// NOLINTBEGIN(misc-no-recursion): a waiter decides no shared check, so this nests only once
static enum verdict share_verdict(struct manifest_check *check, enum verdict verdict) {
    struct shared_check *shared = check->shared;
    if (!shared || verdict == VERDICT_PENDING)
        return verdict;
    check->shared = NULL;
    shared->verdict = verdict;
    shared->token = check->token;
    for (struct list *item; (item = list_pop(&shared->waiters));) {
        struct manifest_check *waiter = CONTAINER_OF(item, struct manifest_check, waiting);
        waiter->token = shared->token;
        report(waiter, verdict == VERDICT_HOLDS ? verdict : check_alone(waiter));
    }
    return verdict;
}

static enum verdict take_views_verdict(struct manifest_check *check, enum verdict verdict) {
    if (verdict == VERDICT_HOLDS)
        remember_stamps(check);
    return share_verdict(check, verdict);
}

static void on_view_checked(void *owner, enum verdict verdict) {
    report(owner, take_views_verdict(owner, verdict));
}

static enum verdict check_by_view(struct manifest_check *check) {
    bool knows_paths = check->key.is_callers_job || entry_is_held_by(check->entry, check->key.user);
    check->has_used_view = true;
    return take_views_verdict(check, file_view_check(check->file_view, check->entry->manifest,
                                                     knows_paths, on_view_checked, check));
}

/* The manifest has held for this user before, so its paths are no secret from them. */
static const struct verified_manifest *find_verified(const struct manifest_check *check) {
    const struct verified_manifest *unfrozen = find_in(&check->context->unfrozen, check);
    return unfrozen ? unfrozen : find_in(check->context->verified, check);
}

static enum verdict check_alone(struct manifest_check *check) {
    const struct verified_manifest *verified =
        check->context->takes_stamp_queries && !check->has_used_view ? find_verified(check) : NULL;
    if (!verified)
        return check_by_view(check);
    SCOPED_BUFFER(listed);
    struct span paths = check->key.is_callers_job ? list_paths(check->entry->manifest, &listed)
                                                  : paths_of(verified);
    if (paths.size == 0) { /* every path is frozen */
        check->token = (struct check_token){.exists = true};
        return share_verdict(check, VERDICT_HOLDS);
    }
    check->is_querying_stamps = true;
    check->queried_paths_key = verified->paths_key;
    send_stamp_query(check,
                     (struct stamp_query_message){.paths = paths, .known = known_stamps(verified)});
    return VERDICT_PENDING;
}
// NOLINTEND(misc-no-recursion)

enum verdict manifest_check_run(struct manifest_check *check, const struct entry *entry) {
    assert(!check->is_querying_stamps && !check->shared && list_is_empty(&check->waiting));
    struct request_batch *batch = check->batch;
    check->entry = entry;
    check->key.manifest = entry->manifest_digest;
    check->token = (struct check_token){.exists = true};
    if (entry->manifest.size == 0)
        return VERDICT_HOLDS;
    struct span key = key_of(check);
    struct shared_check *shared =
        batch ? (struct shared_check *)map_find(&batch->shared_checks, key) : NULL;
    if (shared && shared->verdict == VERDICT_PENDING)
        list_append(&shared->waiters, &check->waiting);
    if (shared && shared->verdict != VERDICT_DIFFERS) {
        check->token = shared->token;
        return shared->verdict;
    }
    if (batch && !shared) {
        shared = check->shared = must_alloc(sizeof *shared);
        shared->key = check->key;
        list_init(&shared->waiters);
        map_insert(&batch->shared_checks, &shared->node, span_of(&shared->key, key.size));
        endpoint_charge(check->context->endpoint, sizeof *shared);
    }
    return check_alone(check);
}

/* Keeps a copy of the verified manifest without the paths that the answer calls frozen. */
static void remember_unfrozen(struct manifest_check *check, struct span all_paths,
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
    remember_in(&check->context->unfrozen, check, must_span(&paths), must_span(&stamps));
}

bool manifest_check_take_stamps(struct manifest_check *check, struct span payload) {
    struct stamps_message answer;
    if (!check->is_querying_stamps || wire_decode(payload, &stamps_schema, &answer) < 0)
        return false;
    check->is_querying_stamps = false;
    /* The verified manifest may have been evicted or replaced since the query was sent. */
    const struct verified_manifest *verified =
        answer.frozen.size > 0 && !check->key.is_callers_job ? find_verified(check) : NULL;
    if (verified && answer.are_known &&
        span_equal(BYTES_OF(verified->paths_key), BYTES_OF(check->queried_paths_key)))
        remember_unfrozen(check, paths_of(verified), answer);
    report(check, answer.are_known ? share_verdict(check, VERDICT_HOLDS) : check_by_view(check));
    return true;
}
