#include "daemon/cache/checklists.h"

#include "daemon/base/alloc.h"

void checklists_init(struct checklists *checklists, size_t max_bytes) {
    lru_init(&checklists->by_key, max_bytes);
}

void checklists_clear(struct checklists *checklists) {
    lru_clear(&checklists->by_key);
}

const struct checklist *checklists_find(struct checklists *checklists,
                                        const struct checklist_key *key) {
    return (const struct checklist *)lru_find(&checklists->by_key, span_of(key, sizeof *key)).data;
}

void checklists_forget(struct checklists *checklists, const struct checklist_key *key) {
    lru_forget(&checklists->by_key, span_of(key, sizeof *key));
}

void checklists_remember(struct checklists *checklists, const struct checklist_key *key,
                         struct span paths, struct span stamps) {
    SCOPED_BUFFER(value);
    const struct checklist *earlier = checklists_find(checklists, key);
    bool has_same_paths = earlier && span_equal(checklist_paths(earlier), paths);
    if ((has_same_paths && stamps_are_known(stamps, checklist_known(earlier))) ||
        paths.size > checklists->by_key.max_bytes / 4)
        return;
    struct checklist checklist = {{key_of(stamps)}, key_of(paths), paths.size};
    if (has_same_paths)
        memcpy(checklist.stamp_sets + 1, earlier->stamp_sets,
               (STAMP_SETS - 1) * sizeof(struct key));
    buffer_append(&value, span_of(&checklist, sizeof checklist));
    buffer_append(&value, paths);
    lru_put(&checklists->by_key, span_of(key, sizeof *key), must_span(&value));
}
