/* A client's latest replies, by the bytes of their requests; the least recently used leave first.
 * revalidation.h says when a reply may be served again. Threads share the cache under a try_lock,
 * so any operation may do nothing. */
#pragma once

#include "client/lib/files/files.h"
#include "client/lib/module.h"

/* Returns NULL if memory has run out. module_cache_free accepts NULL. */
struct module_cache *module_cache_new(void);
void module_cache_free(struct module_cache *cache);

/* A reply before personalizing, with what is needed to revalidate it. It owns each part. */
struct cached_reply {
    kcache_module *module;
    struct stamp_set *stamp_set; /* NULL if the module depends on no file that can change */
    uint64_t epoch;
    struct buffer notes;
};

void cached_reply_release(struct cached_reply *reply);

/* `workdir` is empty unless the client has frozen folders. Both functions copy the reply. */
void module_cache_keep(struct module_cache *cache, struct span request, struct span workdir,
                       const struct cached_reply *reply);
bool module_cache_find(struct module_cache *cache, struct span request, struct span workdir,
                       struct cached_reply *reply);

/* Counts a hit that the cache served. True if hits should be reported to the daemon now. */
bool module_cache_count_hit(struct module_cache *cache, struct span request);
/* Appends a repeat_record for each module with unreported hits, and marks those as reported. */
void module_cache_take_hits(struct module_cache *cache, struct buffer *records);
