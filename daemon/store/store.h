/*
 * The store, as the loop uses it. Nothing here fails: a store that cannot be used finds nothing,
 * keeps nothing, and says why in store_problem. It is tried again every second that it is needed.
 */
#pragma once

#include "daemon/cache/memory_cache.h"
#include "daemon/request/request.h"
#include "daemon/store/import_export.h"

struct store;
struct store_call;

struct store_totals {
    struct share all, own;
    uint64_t disk_bytes, free_bytes;
    uint64_t ruins, ruined_bytes;
    const char *network_file_system; /* or NULL */
    bool is_open_to_others;
};

struct store_result {
    struct entries entries; /* pop what you want; the rest is released */
    struct store_totals totals;
    struct buffer explanation;
    struct import_counts imported;
    struct span problem; /* why it failed, if it did */
};

typedef void (*store_done)(void *owner, struct store_result *result);

#define NETWORK_STORE_WARNING                                                                      \
    "the cache folder is on %s, where SQLite's locks may not hold and the store can be ruined; "   \
    "choose a local disk with --cache-dir"

#define OPEN_STORE_WARNING                                                                         \
    "other users can write to the cache folder, and so change the code that it serves; give it "   \
    "to "                                                                                          \
    "the daemon's user, with mode 700"

/* Blocks while it opens the file. */
struct store *store_open(const char *directory, struct store_bounds bounds,
                         struct memory_cache *memory);
/* Starts the last writes. Run the loop to its end, then call store_free. */
void store_stop(struct store *store);
void store_free(struct store *store);

/* Why the store cannot be used or the last write failed, or NULL. */
const char *store_problem(const struct store *store);

/* Why the last entry, as such, was not stored, or NULL. */
const char *store_refusal(const struct store *store);

/* Empties the memory cache if any daemon has removed entries, or the store has been replaced. */
void store_sync_memory(struct store *store);
/* The same, for requests that have been read: it looks once for all that came together. */
void store_sync_memory_for_requests(struct store *store);

/* Is ready to read from such a change until the next store_sync_memory. May be -1. */
int store_watch_fd(const struct store *store);

/* Each of these takes `user`'s turn, and calls `done` from the loop unless it is cancelled first.
 */
struct store_call *store_find(struct store *store, uid_t user, struct request *request,
                              struct span skipped_ids, store_done done, void *owner);
struct store_call *store_load(struct store *store, uid_t user, const struct entry_id *id,
                              store_done done, void *owner);
/* Says how the request differs from the nearest that the user holds. */
struct store_call *store_explain(struct store *store, uid_t user, struct request *request,
                                 store_done done, void *owner);
struct store_call *store_count(struct store *store, uid_t user, store_done done, void *owner);
struct store_call *store_put(struct store *store, uid_t user, struct entry *entry, store_done done,
                             void *owner);
/* Takes the order's toolchain, and copies its entries. */
struct store_call *store_import(struct store *store, uid_t user, struct import_order order,
                                store_done done, void *owner);

/* Suppresses the callback; a write still happens. Takes NULL. */
void store_cancel(struct store_call *call);

/*
 * These two make the user a holder of the entry, and reach the disk in the background. If the store
 * has lost the entry, or the user's reference to it, it gets them again.
 */
void store_add_holder(struct store *store, struct entry *entry, uid_t user);
void store_note_hits(struct store *store, struct entry *entry, uid_t user, uint64_t hits);
