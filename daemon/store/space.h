/*
 * Keeps all of the store's files within --max-size, at every moment. Every write starts here.
 *
 * A part of the bound is kept for the WAL, and no transaction is larger than half of that part. A
 * page that is written lies in the WAL and, from the checkpoint on, in the database too, so a new
 * entry needs its room twice for a while. Sizes are measured under the write lock, which makes them
 * hold for all daemons of the folder. These calls block.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/store/catalog.h"
#include "daemon/store/store_file.h"

/* The empty tables, and the WAL of a first entry, need this much. */
enum { LEAST_STORE_BYTES = 256 << 10 };

#define NO_USER_BOUND UINT64_MAX

struct store_bounds {
    uint64_t max_bytes;
    uint64_t user_bytes; /* of the entries that one user holds; or NO_USER_BOUND */
};

struct store_context {
    struct store_file *file;
    struct database *database; /* the file's */
    struct store_bounds bounds;
    const atomic_bool *is_stopping; /* ends long work early */
    bool has_refused;               /* the problem is one entry's, and not the store's */
    uint64_t disk_bytes;            /* the most that the files could take; 0 if that is not known */
    uint64_t owned_bytes;           /* of the database then, if the disk is the bound */
};

/* From now on a disk that is smaller than --max-size bounds the store, which would otherwise fill
 * it so that not even a removal could be written. */
void space_measure_disk(struct store_context *context);

/* The most entries that one transaction may change. */
size_t space_step(const struct store_context *context);

/* Starts a transaction that changes that many entries, and adds none. End it with database_end. */
bool space_begin(struct store_context *context, size_t entries);

/* Evicts until an entry of `size` fits, also in its holder's share, and starts its transaction. */
bool space_begin_adding(struct store_context *context, uid_t holder, uint64_t size);

/* The same for a compile error, which evicts only other errors and entries that nobody has used for
 * a month. False, with no problem, if that does not make room. */
bool space_begin_adding_error(struct store_context *context, uid_t holder, uint64_t size);

/* Whether a write would work again, after one of that size has failed. */
bool space_try_writing(struct store_context *context, uint64_t size);

/* Releases a run of struct chosen for that user, in as many transactions as it takes. */
bool space_release(struct store_context *context, int64_t user, const struct buffer *chosen);

/* Evicts whatever passes a bound, as after one was lowered. */
void space_tidy(struct store_context *context);

/* Gives some unused pages back to the disk. False when none is left, or on a failure. */
bool space_shrink(struct store_context *context);
