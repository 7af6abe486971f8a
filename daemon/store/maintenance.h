/* A maintenance lists, removes, pins, unpins, verifies or exports entries for a user. It selects
 * the entries once, and then works in short steps. So it holds no lock for long, and between steps
 * its owner can report progress or give up. */
#pragma once

#include "daemon/store/store.h"

struct maintenance_result {
    enum failure failure;
    const char *problem;     /* explains a failure, or corruption */
    uint64_t entries, bytes; /* that were listed, removed and so on */
    uint64_t spared;         /* pinned entries that were not removed */
    uint64_t damaged;
    uint64_t too_large, withheld; /* entries that were not exported */
    bool has_checked_file, found_corruption;
};

/* The loop calls both, and either may call maintenance_free. Their arguments are borrowed. */
struct maintenance_events {
    /* Call maintenance_continue when ready for the next step. */
    void (*stepped)(void *owner, const struct progress_message *progress);
    void (*ended)(void *owner, const struct maintenance_result *result);
};

/* Copies `payload`, a valid manage_message, and takes over `toolchain`, which only an export needs.
 * `user` says whose entries to work on, and may be EVERY_USER. */
struct maintenance *maintenance_start(struct store *store, struct span payload, uid_t asker,
                                      int64_t user, struct toolchain_copy toolchain,
                                      const struct maintenance_events *events, void *owner);
void maintenance_continue(struct maintenance *maintenance);

/* No event follows, though a write that is under way is completed. Takes NULL. */
void maintenance_free(struct maintenance *maintenance);
