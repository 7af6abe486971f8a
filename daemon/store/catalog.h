/*
 * Who holds and pins which entry. A user holds every entry that they have compiled, imported or had
 * as a hit, and an entry is deleted when its last holder releases it. A user's share is the sum of
 * the entries that they hold, each at its full size. A holder may pin an entry against eviction.
 *
 * EVERY_USER in place of a user means the whole store. These calls block, and those that write need
 * the caller's transaction.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/store/database.h"
#include "proto/manage.h"
#include "util/vector.h"

#define EVERY_USER ((int64_t)-1)

struct share {
    uint64_t entries, bytes, pinned_bytes;
};

struct share catalog_share(struct database *database, int64_t user);

/* Returns the user with the largest share, if that is over `bytes` and not all pinned, and
 * otherwise EVERY_USER. Root and the user who runs the daemon are never returned. */
int64_t catalog_largest_holder(struct database *database, uint64_t bytes);

/* Adds up the unpinned entries that only `user` holds, or that nobody has used for `unused_us`. */
uint64_t catalog_expendable_bytes(struct database *database, int64_t user, uint64_t unused_us);

struct selected_entry {
    struct entry_id id;
    uint64_t size;
};

typedef VECTOR(struct selected_entry) entry_selection;

/* Appends the user's entries that pass the filter, in its order. Its ids and size are ignored. */
void catalog_select(struct database *database, int64_t user, const struct manage_message *filter,
                    entry_selection *selection);
/* Appends at most two of the user's entries whose id starts with `digits`. Returns how many. */
size_t catalog_select_by_id(struct database *database, int64_t user, struct span digits,
                            entry_selection *selection);
/* Appends the user's unpinned entries with the request and kind of `entry`, except for the `kept`
 * most recently used. */
void catalog_select_oldest_variants(struct database *database, uid_t user,
                                    const struct entry *entry, struct digest request_digest,
                                    size_t kept, entry_selection *selection);

/* Adds an entry_record to the wire list, if the entry exists. */
void catalog_describe(struct database *database, int64_t user, const struct entry_id *id,
                      struct buffer *list);

bool catalog_hold(struct database *database, uid_t user, const struct entry_id *id);
bool catalog_release(struct database *database, int64_t user, const struct entry_id *id);
bool catalog_count_hits(struct database *database, const struct entry_id *id, uint64_t hits);

bool catalog_is_pinned(struct database *database, int64_t user, const struct entry_id *id);
/* Pinning an entry also makes the user one of its holders. */
bool catalog_pin(struct database *database, uid_t user, const struct entry_id *id);
bool catalog_unpin(struct database *database, int64_t user, const struct entry_id *id);
