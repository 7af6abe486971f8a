/*
 * Listing, removing, pinning, verifying or exporting entries. It chooses them once, then works in
 * short steps, so that it holds no lock for long, and its owner can report progress or give up in
 * between.
 */
#pragma once

#include "daemon/store/store.h"

struct chore;

struct chore_result {
    enum failure failure;
    const char *problem;     /* with a failure */
    uint64_t entries, bytes; /* that it was done to */
    uint64_t spared;         /* pinned ones that were not removed */
    uint64_t damaged;
    uint64_t too_large, withheld; /* and so not exported */
    bool has_checked_file, found_ruin;
};

/* Both come from the loop, and may free the chore. */
struct chore_events {
    /* Answer with chore_continue. */
    void (*stepped)(void *owner, const struct progress_message *progress);
    void (*ended)(void *owner, const struct chore_result *result);
};

/* `payload` is a valid manage_message, and `user` whose entries it is about, or EVERY_USER. It
 * takes `toolchain`, which only an export needs. */
struct chore *chore_start(struct store *store, struct span payload, uid_t asker, int64_t user,
                          struct toolchain_copy toolchain, const struct chore_events *events,
                          void *owner);
void chore_continue(struct chore *chore);

/* The step under way still ends. Takes NULL. */
void chore_free(struct chore *chore);
