/* The entries that the daemon keeps in memory. The least recently used are evicted first. */
#pragma once

#include "daemon/cache/entry.h"

struct memory_cache {
    struct map by_key, by_id;
    struct list by_recency; /* starts with the next entry to evict */
    size_t bytes, max_bytes;
    /* Counts the calls of memory_cache_clear. An entry that was fetched before the latest call may
     * have been removed from the store, and must not be kept. */
    uint64_t clearings;
    void (*cleared)(void *owner); /* called at each clearing, unless it is NULL */
    void *owner;
};

void memory_cache_init(struct memory_cache *cache, size_t max_bytes);
void memory_cache_clear(struct memory_cache *cache);

/* Takes a new reference to the entry if it fits, and counts it as just used. */
void memory_cache_keep(struct memory_cache *cache, struct entry *entry);

/* Pushes the entries of exactly this request. Keys can collide, so the bytes are compared. */
void memory_cache_find(const struct memory_cache *cache, struct key key, struct span request,
                       struct entries *found);

static inline bool memory_cache_has(const struct entry *entry) {
    return !list_is_empty(&entry->recency);
}

/* Returns the entry without a new reference, or NULL. */
struct entry *memory_cache_find_id(const struct memory_cache *cache, const struct entry_id *id);
