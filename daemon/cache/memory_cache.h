/* The entries kept in memory, within a bound. The least recently used leave first. */
#pragma once

#include "daemon/cache/entry.h"

struct memory_cache {
    struct map by_key;
    struct map by_id;
    struct list by_recency;
    size_t bytes;
    size_t max_bytes;
    uint64_t clearings;           /* an entry that was fetched before the last must not be kept */
    void (*cleared)(void *owner); /* may be NULL */
    void *owner;
};

void memory_cache_init(struct memory_cache *cache, size_t max_bytes);
void memory_cache_clear(struct memory_cache *cache);

/* Keeps the entry if it fits, or marks it as just used if it is there. */
void memory_cache_keep(struct memory_cache *cache, struct entry *entry);

/* Pushes the entries of exactly this request. The key alone proves nothing. */
void memory_cache_find(const struct memory_cache *cache, struct key key, struct span request,
                       struct entries *found);

static inline bool memory_cache_has(const struct entry *entry) {
    return !list_is_empty(&entry->recency);
}

/* Borrowed, or NULL. */
struct entry *memory_cache_find_id(const struct memory_cache *cache, const struct entry_id *id);
