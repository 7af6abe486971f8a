/*
 * The short way to check a manifest again: its paths, and the stamps that they had when it last
 * held for this user. Like stamps, these are each user's own word, and mislead no one else.
 */
#pragma once

#include "daemon/base/lru.h"
#include "daemon/cache/entry.h"
#include "proto/revalidation.h"

/* For as many checkouts of the same headers. */
enum { STAMP_SETS = 4 };

struct verified_manifest_key {
    struct digest manifest;
    uid_t user;
    uint32_t mtimes_count;
};

struct verified_manifest {
    struct key stamp_sets[STAMP_SETS]; /* the latest first */
    struct key paths_key;
    size_t paths_size; /* they follow this struct */
};

struct verified_manifests {
    struct lru by_key;
};

void verified_manifests_init(struct verified_manifests *verified_manifests, size_t max_bytes);
void verified_manifests_clear(struct verified_manifests *verified_manifests);

/* Valid until the next verified_manifests_remember. */
const struct verified_manifest *
verified_manifests_find(struct verified_manifests *verified_manifests,
                        const struct verified_manifest_key *key);
void verified_manifests_remember(struct verified_manifests *verified_manifests,
                                 const struct verified_manifest_key *key, struct span paths,
                                 struct span stamps);

void verified_manifests_forget(struct verified_manifests *verified_manifests,
                               const struct verified_manifest_key *key);

static inline struct span
verified_manifest_known(const struct verified_manifest *verified_manifest) {
    return span_of(verified_manifest->stamp_sets, sizeof verified_manifest->stamp_sets);
}

/* A list. */
static inline struct span
verified_manifest_paths(const struct verified_manifest *verified_manifest) {
    return span_of(verified_manifest + 1, verified_manifest->paths_size);
}
