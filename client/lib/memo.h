/*
 * The modules that one client has had, by their requests, for serving those again without the
 * daemon. daemon/server/repeats.h says when that is right. The least recently used leave first.
 */
#pragma once

#include "client/lib/module.h"
#include "client/lib/proof.h"

struct memo;

/* NULL without memory. */
struct memo *memo_new(void);
/* Takes NULL. */
void memo_free(struct memo *memo);

/* A reply as it came, with what says for how long it is right. It has a reference to each part. */
struct memory {
    kcache_module *module;
    struct proof *proof; /* NULL if there is nothing to look at */
    uint64_t epoch;
    struct buffer notes;
};

void memory_release(struct memory *memory);

/* `workdir` is empty unless frozen folders make it count. */
void memo_keep(struct memo *memo, struct span request, struct span workdir,
               const struct memory *memory);
bool memo_find(struct memo *memo, struct span request, struct span workdir, struct memory *memory);

/* Counts a hit that was served from here. True if the daemon should be told now. */
bool memo_count_hit(struct memo *memo, struct span request);
/* Appends a repeat_record for each module with hits that the daemon has not been told of. */
void memo_take_hits(struct memo *memo, struct buffer *records);
