#include "daemon/verify/verified_manifests.h"

#include "daemon/base/alloc.h"

void verified_manifests_init(struct verified_manifests *verified_manifests, size_t max_bytes) {
    lru_init(&verified_manifests->by_key, max_bytes);
}

void verified_manifests_clear(struct verified_manifests *verified_manifests) {
    lru_clear(&verified_manifests->by_key);
}

const struct verified_manifest *
verified_manifests_find(struct verified_manifests *verified_manifests,
                        const struct verified_manifest_key *key) {
    return (const struct verified_manifest *)lru_find(&verified_manifests->by_key,
                                                      span_of(key, sizeof *key))
        .data;
}

void verified_manifests_forget(struct verified_manifests *verified_manifests,
                               const struct verified_manifest_key *key) {
    lru_forget(&verified_manifests->by_key, span_of(key, sizeof *key));
}

void verified_manifests_remember(struct verified_manifests *verified_manifests,
                                 const struct verified_manifest_key *key, struct span paths,
                                 struct span stamps) {
    SCOPED_BUFFER(value);
    const struct verified_manifest *earlier = verified_manifests_find(verified_manifests, key);
    bool has_same_paths = earlier && span_equal(verified_manifest_paths(earlier), paths);
    if ((has_same_paths && stamps_are_known(stamps, verified_manifest_known(earlier))) ||
        paths.size > verified_manifests->by_key.max_bytes / 4)
        return;
    struct verified_manifest verified_manifest = {
        {fast_hash_of(stamps)}, fast_hash_of(paths), paths.size};
    if (has_same_paths)
        memcpy(verified_manifest.stamp_sets + 1, earlier->stamp_sets,
               (STAMP_SETS - 1) * sizeof(struct key));
    buffer_append(&value, span_of(&verified_manifest, sizeof verified_manifest));
    buffer_append(&value, paths);
    lru_put(&verified_manifests->by_key, span_of(key, sizeof *key), must_span(&value));
}
