/* The store's threads, for store.c and chore.c. Each side has one, and a connection of its own. */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/base/work_queue.h"
#include "daemon/store/generation.h"
#include "daemon/store/store.h"

/* No read waits for a write, and neither waits for a survey of the whole store. */
enum store_side { STORE_READER, STORE_WRITER, STORE_SCANNER, STORE_SIDES };

struct store {
    char *directory;
    struct store_bounds bounds;
    struct memory_cache *memory;
    struct generation generation;
    uint64_t look_mark; /* for endpoints_were_read_since */
    atomic_bool is_stopping;
    struct {
        struct work_queue work_queue;
        struct store_file file;
    } sides[STORE_SIDES];
    char *problem, *refusal;
    uint64_t unwritten_bytes; /* of the entry that met the problem */
    struct map unsaved_hits;  /* of struct tally */
    struct list tallies;
    size_t tallied_bytes;
    struct timer *save_timer;
};

struct store_work {
    struct task task;
    struct store *store;
    enum store_side side;
    void (*perform)(struct store_work *work, struct store_context *context);
    bool is_repeated; /* on the new store, if it shows the old one to be ruined */

    struct buffer problem;         /* why it failed, or could not be performed */
    struct buffer degraded_reason; /* why nothing can be written */
    bool was_refused;              /* as room.h has it */
    bool found_ruin;               /* the store has been set aside */
};

/* `finish` is called from the loop. Fill in `task.user` first. */
void store_submit(struct store *store, enum store_side side, struct store_work *work,
                  void (*perform)(struct store_work *, struct store_context *),
                  void (*finish)(struct task *));
void store_work_free(struct store_work *work);

/* Writes the hits counted so far, before any later write of this user's. */
void store_save_hits(struct store *store, uid_t user);
