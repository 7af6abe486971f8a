/*
 * Who holds and pins which entry, and choosing entries by that. Wherever a `user` is EVERY_USER, it
 * stands for the whole store. These calls block, and those that write need a transaction.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/store/database.h"
#include "proto/manage.h"

#define EVERY_USER ((int64_t)-1)

struct share {
    uint64_t entries, bytes, pinned_bytes;
};

struct share catalog_share(struct database *database, int64_t user);

/* The user, other than root and the daemon's owner, who holds most, if that is more than `bytes`.
 * Otherwise EVERY_USER. */
int64_t catalog_largest_holder(struct database *database, uint64_t bytes);

/* Of the entries without a pin that this user alone holds, or that have lain unused for that long.
 */
uint64_t catalog_expendable_bytes(struct database *database, int64_t user, uint64_t unused_us);

struct chosen {
    struct entry_id id;
    uint64_t size;
};

static inline size_t chosen_count(const struct buffer *chosen) {
    return chosen->size / sizeof(struct chosen);
}

static inline const struct chosen *chosen_at(const struct buffer *chosen, size_t index) {
    return (const struct chosen *)chosen->data + index;
}

/* Appends a run of struct chosen: the user's entries that pass the filter, but for its ids and
 * size. */
void catalog_choose(struct database *database, int64_t user, const struct manage_message *filter,
                    struct buffer *chosen);
/* Appends up to two of the user's entries whose id starts with these hex digits, and counts them.
 */
size_t catalog_choose_by_id(struct database *database, int64_t user, struct span digits,
                            struct buffer *chosen);
/* Appends the user's unpinned entries of this request, but for the `kept` that were used last. */
void catalog_choose_surplus(struct database *database, uid_t user, const struct entry *entry,
                            struct digest request_digest, size_t kept, struct buffer *chosen);

/* Adds an entry_record to the list, if the entry is there. */
void catalog_describe(struct database *database, int64_t user, const struct entry_id *id,
                      struct buffer *list);

bool catalog_hold(struct database *database, uid_t user, const struct entry_id *id);
/* An entry goes with its last holder. */
bool catalog_release(struct database *database, int64_t user, const struct entry_id *id);
bool catalog_count_hits(struct database *database, const struct entry_id *id, uint64_t hits);

bool catalog_is_pinned(struct database *database, int64_t user, const struct entry_id *id);
/* The user comes to hold it too. */
bool catalog_pin(struct database *database, uid_t user, const struct entry_id *id);
bool catalog_unpin(struct database *database, int64_t user, const struct entry_id *id);
