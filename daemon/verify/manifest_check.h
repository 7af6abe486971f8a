/*
 * Whether an entry's manifest holds for a client, by the cheapest way that is sure:
 *
 * 1. another request of the same batch has shown it, or is about to;
 * 2. the stamps of its paths, less the frozen ones, are as when it last held. They have come with
 *    the request, or the client says so in answer to one question;
 * 3. the view compares it file by file. Only that way finds that it differs.
 */
#pragma once

#include "daemon/verify/file_view.h"
#include "proto/revalidation.h"

/* What one connection's inspections share. */
struct check_context {
    struct endpoint *endpoint;
    struct verified_manifests *verified_manifests; /* the daemon's */
    struct verified_manifests unfrozen; /* the same, without this client's frozen paths */
    bool takes_stamp_queries;
    bool is_observer; /* as its PREFACE has said */
    uint64_t last_stamp_query;
    struct batch *batch;
};

void check_context_init(struct check_context *check_context, struct endpoint *endpoint,
                        struct verified_manifests *verified_manifests);
/* After its inspections. */
void check_context_free(struct check_context *check_context);
void check_context_take_batch_header(struct check_context *check_context,
                                     const struct batch_header_message *batch_header);
/* For a request that needs no inspection. */
void check_context_pass_over(struct check_context *check_context, uint32_t request_id);

/* With this, the client can see by itself whether the entry still holds. */
struct check_token {
    bool exists;
    uint64_t stamp_query; /* 0 if there is nothing to look at */
};

/* One request's, for one entry at a time. */
struct manifest_check {
    struct check_context *check_context;
    struct batch *batch;
    struct file_view *view;
    uint32_t request_id;
    file_view_checked done;
    void *owner;

    const struct entry *entry;
    struct verified_manifest_key key;
    bool is_querying_stamps, has_missed;
    uint64_t open_stamp_query; /* that a pending verdict waited for at first, or 0 */
    struct key queried_paths_key;
    struct shared_check *shared_check; /* that it works out for its batch */
    struct list waiting;               /* for another's finding */
    struct check_token proof;          /* once the entry holds */
};

/* Call as the request arrives, and set `view` and the key's user and mtimes before the first check.
 */
void manifest_check_init(struct manifest_check *manifest_check, struct check_context *check_context,
                         uint32_t request_id, file_view_checked done, void *owner);
void manifest_check_free(struct manifest_check *manifest_check);

/* As file_view_check. The entry must last until the verdict. */
enum verdict manifest_check_run(struct manifest_check *manifest_check, const struct entry *entry);

/* For an entry that the view itself has fed. */
void manifest_check_conclude(struct manifest_check *manifest_check, const struct entry *entry);

/* Takes a stamps_message. False if it is malformed or was not asked for. */
bool manifest_check_take_stamps(struct manifest_check *manifest_check, struct span payload);
