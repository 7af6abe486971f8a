/* Entries out of the store for a bundle, and into it from one. These calls block. */
#pragma once

#include "daemon/request/kind.h"
#include "daemon/store/space.h"

void toolchain_copy_free(struct toolchain_copy *toolchain);

enum export_result {
    EXPORT_DONE,
    EXPORT_PASSED_OVER, /* gone, or for another arch */
    EXPORT_DAMAGED,
    EXPORT_TOO_LARGE,
    EXPORT_WITHHELD, /* another user's word is all that there is for it */
};

/* Adds the entry to a list of packed ones. Of those that are one user's alone, only `user`'s. */
enum export_result transfer_export(struct database *database, const struct entry_id *id, uid_t user,
                                   struct span archs, const struct toolchain_copy *toolchain,
                                   struct buffer *list);

struct import_order {
    struct span entries; /* list of packed ones */
    uid_t user;
    bool is_private, is_dry_run;
    struct toolchain_copy toolchain;
};

struct import_counts {
    uint64_t added, present;
    uint64_t foreign; /* of those two: no request here finds them, with this toolkit */
    uint64_t evicted;
    bool is_malformed;
};

/* Stops at the first entry that is malformed or cannot be written. */
void transfer_import(struct store_context *context, const struct import_order *order,
                     struct import_counts *counts);
