/*
 * The short way to check a manifest again: its paths, and the stamps that they had when it last
 * held for this user. Like stamps, these are each user's own word, and mislead no one else.
 */
#pragma once

#include "daemon/base/lru.h"
#include "daemon/cache/entry.h"
#include "proto/survey.h"

/* For as many checkouts of the same headers. */
enum { STAMP_SETS = 4 };

struct checklist_key {
    struct digest manifest;
    uid_t user;
    uint32_t mtimes_count;
};

struct checklist {
    struct key stamp_sets[STAMP_SETS]; /* the latest first */
    struct key paths_key;
    size_t paths_size; /* they follow this struct */
};

struct checklists {
    struct lru by_key;
};

void checklists_init(struct checklists *checklists, size_t max_bytes);
void checklists_clear(struct checklists *checklists);

/* Valid until the next checklists_remember. */
const struct checklist *checklists_find(struct checklists *checklists,
                                        const struct checklist_key *key);
void checklists_remember(struct checklists *checklists, const struct checklist_key *key,
                         struct span paths, struct span stamps);

void checklists_forget(struct checklists *checklists, const struct checklist_key *key);

static inline struct span checklist_known(const struct checklist *checklist) {
    return span_of(checklist->stamp_sets, sizeof checklist->stamp_sets);
}

/* A list. */
static inline struct span checklist_paths(const struct checklist *checklist) {
    return span_of(checklist + 1, checklist->paths_size);
}
