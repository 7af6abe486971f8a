/*
 * Keeps the store's files within --max-size at every moment, by evicting entries. Every write
 * transaction starts here. These calls block. catalog.h defines holders, shares and pins.
 *
 * Which entry goes first? Compile errors do. After them goes the entry with the highest value of
 * idle time * size / compile time, so an entry that is costly to rebuild stays longer. Pinned
 * entries are never evicted.
 *
 * Whose entries go? To evict a user's entry means that the user stops holding it, so the entry
 * stays if someone else holds it too. There are three cases.
 *
 * - The user's share would pass --user-store. That user's entries are evicted.
 * - The store is full, and one user is to blame: the new entry is over an eighth of --max-size,
 *   or else some user holds over half of what is stored. Entries that nobody has used for 30 days
 *   are evicted first, and then that user's. If this is not enough for such a large entry, the
 *   entry is refused. Root and the user who runs the daemon are never blamed.
 * - The store is full otherwise. Entries are evicted no matter who holds them.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/store/catalog.h"
#include "daemon/store/store_file.h"

/* The empty tables and the WAL of a first entry need this much. */
enum { LEAST_STORE_BYTES = 256 << 10 };

#define NO_USER_BOUND UINT64_MAX

struct store_bounds {
    uint64_t max_bytes;
    uint64_t user_bytes; /* the limit on each user's share, or NO_USER_BOUND */
};

/* What an operation on the store works with. It belongs to one thread. */
struct store_context {
    struct store_file *file;
    struct database *database; /* short for &file->database */
    struct store_bounds bounds;
    const atomic_bool *is_stopping; /* ends long work early */
    bool has_refused;               /* the problem concerns one entry, and the store works */
    uint64_t disk_bytes;            /* what the files take plus what is free; 0 if unknown */
    uint64_t owned_bytes;           /* the database's size, if the disk is the tighter bound */
};

/* Makes the disk a second bound. A store that filled its disk could not even write a removal. */
void space_measure_disk(struct store_context *context);

size_t space_entries_per_transaction(const struct store_context *context);

/* Starts a transaction that changes that many entries and adds none. End it with database_end. */
bool space_begin(struct store_context *context, size_t entries);

/* Evicts until `size` fits in the store and in the holder's share, and starts a transaction. */
bool space_begin_adding(struct store_context *context, uid_t holder, uint64_t size);

/* The same for a compile error, which may evict only other errors and entries unused for 30 days.
 * If that is not enough, it returns false without setting a problem. */
bool space_begin_adding_error(struct store_context *context, uid_t holder, uint64_t size);

/* After a write of `size` bytes has failed, tests whether the store can be written again. */
bool space_try_writing(struct store_context *context, uint64_t size);

/* Releases the user's hold on these entries, in as many transactions as it takes. */
bool space_release(struct store_context *context, int64_t user, const entry_selection *selection);

/* Evicts whatever exceeds a bound, as after the bound was lowered or users gained holds. */
void space_enforce_bounds(struct store_context *context);

/* Returns some free pages to the disk. Returns false when none is left, or on a failure. */
bool space_shrink(struct store_context *context);
