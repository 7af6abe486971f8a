/* Turns the result that a lease's holder has sent into an entry. It can be large, so the checking,
 * hashing and copying are kept apart from the loop. */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/request/request.h"
#include "daemon/verify/manifest_check.h"

enum { LONGEST_RECALLED_BYTES = 64 };

/* A zeroed struct is empty. */
struct checked_result {
    struct entry *entry;    /* NULL if the result is refused */
    const char *problem;    /* why it is refused */
    struct buffer stamps;   /* of the manifest's paths, as proto/revalidation.h encodes them */
    struct buffer digests;  /* a struct digest for each regular file among those paths */
    struct buffer contents; /* a list with those files' contents; empty for any that are long */
    bool lacks_stamp;       /* some regular file has none */
};

/* Takes an encoded lease_result. It may be called on any thread. */
void lease_result_check(struct span payload, const struct request *request,
                        struct checked_result *result);

/* Notes that the manifest holds with these stamps, and what goes with each. The first hit then
 * costs no more than a later one, and the next holder can recall the contents. */
void lease_result_keep_stamps(const struct checked_result *result, uid_t user,
                              struct file_cache *cache, struct lru *verified_manifests);

void checked_result_free(struct checked_result *result);
