/*
 * Listing, removing, pinning, verifying or exporting entries. It chooses them once, then works in
 * short steps, so that it holds no lock for long, and its owner can report progress or give up in
 * between.
 */
#pragma once

#include "daemon/store/store.h"

struct maintenance;

struct maintenance_result {
    enum failure failure;
    const char *problem;     /* with a failure */
    uint64_t entries, bytes; /* that it was done to */
    uint64_t spared;         /* pinned ones that were not removed */
    uint64_t damaged;
    uint64_t too_large, withheld; /* and so not exported */
    bool has_checked_file, found_ruin;
};

/* Both come from the loop, and may free the chore. */
struct maintenance_events {
    /* Answer with maintenance_continue. */
    void (*stepped)(void *owner, const struct progress_message *progress);
    void (*ended)(void *owner, const struct maintenance_result *result);
};

/* `payload` is a valid manage_message, and `user` whose entries it is about, or EVERY_USER. It
 * takes `toolchain`, which only an export needs. */
struct maintenance *maintenance_start(struct store *store, struct span payload, uid_t asker,
                                      int64_t user, struct toolchain_copy toolchain,
                                      const struct maintenance_events *events, void *owner);
void maintenance_continue(struct maintenance *maintenance);

/* The step under way still ends. Takes NULL. */
void maintenance_free(struct maintenance *maintenance);
