/* Entries as rows: compressed, checksummed, and verified when read. These calls block. */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/store/database.h"

struct store_totals {
    uint64_t entries;
    uint64_t bytes;
};

/* More hits on an entry or, if `hits` is 0, a new holder of it. */
struct entry_use {
    struct entry_id id;
    uint64_t hits;
    uid_t user;
};

/*
 * Pushes the entries of exactly this request, latest use first, but for those in `skipped_ids`.
 * Those that have a manifest to check come as stubs. Ids of damaged ones go to `damaged_ids`.
 */
void records_find(struct database *database, struct key key, struct span request,
                  struct span skipped_ids, struct entries *found, struct buffer *damaged_ids);

/* NULL if it is not there, or is damaged. */
struct entry *records_load(struct database *database, const struct entry_id *id,
                           struct buffer *damaged_ids);

/* Lists canonical requests of the user's: the latest of this program name, and the latest of all.
 */
void records_list_requests(struct database *database, uid_t user, struct span name,
                           struct buffer *requests);

struct store_totals records_totals(struct database *database);

/* Keeps an intact entry of that id, with its holders. Evicts the least recently used to stay within
 * `max_bytes`. */
void records_put(struct database *database, const struct entry *entry, uid_t holder,
                 uint64_t max_bytes);
void records_drop(struct database *database, struct span ids);

/* `uses` is a run of entry_use. */
void records_note_uses(struct database *database, struct span uses);
