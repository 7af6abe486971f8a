/*
 * The modules that one client has had, by their requests, for serving those again without the
 * daemon. daemon/server/repeats.h says when that is right. The least recently used leave first.
 */
#pragma once

#include "client/lib/files/stamp_set.h"
#include "client/lib/module.h"

struct module_cache;

/* NULL without memory. */
struct module_cache *module_cache_new(void);
/* Takes NULL. */
void module_cache_free(struct module_cache *module_cache);

/* A reply as it came, with what says for how long it is right. It has a reference to each part. */
struct cached_reply {
    kcache_module *module;
    struct stamp_set *proof; /* NULL if there is nothing to look at */
    uint64_t epoch;
    struct buffer notes;
};

void cached_reply_release(struct cached_reply *reply);

/* `workdir` is empty unless frozen folders make it count. */
void module_cache_keep(struct module_cache *module_cache, struct span request, struct span workdir,
                       const struct cached_reply *reply);
bool module_cache_find(struct module_cache *module_cache, struct span request, struct span workdir,
                       struct cached_reply *reply);

/* Counts a hit that was served from here. True if the daemon should be told now. */
bool module_cache_count_hit(struct module_cache *module_cache, struct span request);
/* Appends a repeat_record for each module with hits that the daemon has not been told of. */
void module_cache_take_hits(struct module_cache *module_cache, struct buffer *records);
