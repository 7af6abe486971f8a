/*
 * The store, as the loop uses it. Reads and writes each have a thread and a connection of their
 * own, so no read waits for a write. Nothing here fails: a store that cannot be used finds nothing,
 * keeps nothing, and says why in store_problem.
 */
#pragma once

#include "daemon/cache/request.h"
#include "daemon/store/records.h"

struct store;
struct store_call;

struct store_result {
    struct entries entries; /* pop what you want; the rest is released */
    struct store_totals totals;
    struct buffer explanation;
};

typedef void (*store_done)(void *owner, struct store_result *result);

/* Blocks while it opens the file. */
struct store *store_open(const char *directory, uint64_t max_bytes);
/* Starts the last writes. Run the loop to its end, then call store_free. */
void store_stop(struct store *store);
void store_free(struct store *store);

/* Why the store cannot be used or the last write failed, or NULL. */
const char *store_problem(const struct store *store);

/* Each of these calls `done` from the loop, later, unless the call is cancelled first. */
struct store_call *store_find(struct store *store, struct request *request, struct span skipped_ids,
                              store_done done, void *owner);
struct store_call *store_load(struct store *store, const struct entry_id *id, store_done done,
                              void *owner);
/* Says how the request differs from the nearest that the user holds. */
struct store_call *store_explain(struct store *store, struct request *request, uid_t user,
                                 store_done done, void *owner);
struct store_call *store_count(struct store *store, store_done done, void *owner);
struct store_call *store_put(struct store *store, struct entry *entry, uid_t holder,
                             store_done done, void *owner);

/* Suppresses the callback; a write still happens. Takes NULL. */
void store_cancel(struct store_call *call);

/* These two reach the disk in the background. */
void store_add_holder(struct store *store, struct entry *entry, uid_t user);
void store_note_use(struct store *store, const struct entry *entry);
