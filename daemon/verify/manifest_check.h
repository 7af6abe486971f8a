/*
 * Decides whether an entry's manifest holds for a client, in the cheapest way that is sure:
 *
 * 1. A shared check. A batch is a run of requests that the client made at one moment, as its batch
 *    header says. When several of them meet the same manifest, one check serves them all.
 * 2. A stamp query. When a manifest holds for a user, the daemon remembers its paths and their
 *    stamps as a verified manifest. Next time, one question asks whether the stamps are the same.
 *    Paths that the client has declared frozen are left out of the question from then on. Stamps
 *    are only a client's claim, so each user has their own verified manifests.
 * 3. The file view compares the manifest file by file. Only this way can find that it differs.
 *
 * A client that has sent no batch header is from before release 0.3, and gets only the third way.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/verify/file_view.h"

struct verified_manifest_key {
    struct digest manifest;
    uid_t user;
    uint16_t mtimes_count;
    /* The paths are then the user's own, none is frozen, and the client repeats nothing. */
    uint16_t is_callers_job;
};

/* What the checks of one connection share. */
struct check_context {
    struct endpoint *endpoint;
    struct lru *verified; /* the daemon's verified manifests */
    struct lru unfrozen;  /* copies of some, without this client's frozen paths */
    bool takes_stamp_queries;
    uint64_t last_stamp_query;
    struct request_batch *batch; /* of the requests that are about to arrive, or NULL */
};

void check_context_init(struct check_context *context, struct endpoint *endpoint,
                        struct lru *verified);
/* Free its checks first. */
void check_context_free(struct check_context *context);

/* The requests with these ids, which follow, are a batch. With a `first_id` of 0 there is none. */
void check_context_begin_batch(struct check_context *context, uint64_t first_id, uint64_t last_id);
/* Call for a request that is answered without a manifest_check, so that its batch can end. */
void check_context_skip_request(struct check_context *context, uint32_t request_id);

/* Tells the client how to see by itself whether an entry still holds (daemon/server/repeats.h). */
struct check_token {
    bool exists;
    uint64_t stamp_query; /* the query that lists the paths to look at; 0 if there are none */
};

/* Belongs to one request, and checks one entry at a time. */
struct manifest_check {
    struct check_context *context;
    struct request_batch *batch; /* or NULL */
    struct file_view *file_view;
    uint32_t request_id;
    verdict_callback on_verdict;
    void *owner;

    const struct entry *entry;
    struct verified_manifest_key key;
    bool is_querying_stamps;
    bool has_used_view; /* the view keeps its reports, so it is the cheaper way from then on */
    struct key queried_paths_key;
    struct shared_check *shared; /* if it is deciding for others of its batch too */
    struct list waiting;         /* in a shared check that another request is deciding */
    struct check_token token;    /* set when the entry holds */
};

/* Call as the request arrives. Set `file_view` and the key, but for its manifest, before any run.
 */
void manifest_check_init(struct manifest_check *check, struct check_context *context,
                         uint32_t request_id, verdict_callback on_verdict, void *owner);
void manifest_check_free(struct manifest_check *check);

/* If the verdict is pending, `on_verdict` gets it later, and the entry must last until then. */
enum verdict manifest_check_run(struct manifest_check *check, const struct entry *entry);

/* Makes the token for an entry that was compiled from this view's files, and so needs no check. */
void manifest_check_adopt(struct manifest_check *check, const struct entry *entry);

/* Remembers that the manifest of a caller's job holds while its paths have these stamps. */
void manifest_check_vouch(struct lru *verified, const struct entry *entry, uid_t user,
                          struct span stamps);

/* Takes a stamps_message. False if it is malformed or was not asked for. */
bool manifest_check_take_stamps(struct manifest_check *check, struct span payload);
