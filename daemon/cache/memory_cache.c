#include "daemon/cache/memory_cache.h"

#include <assert.h>

void memory_cache_init(struct memory_cache *cache, size_t max_bytes) {
    *cache = (struct memory_cache){.max_bytes = max_bytes};
    list_init(&cache->by_recency);
}

static size_t cost_of(const struct entry *entry) {
    return sizeof *entry + entry->request.size + entry->manifest.size + entry->body.size;
}

static void evict(struct memory_cache *cache, struct entry *entry) {
    list_remove(&entry->recency);
    map_remove(&cache->by_key, &entry->by_key);
    map_remove(&cache->by_id, &entry->by_id);
    cache->bytes -= cost_of(entry);
    entry_unref(entry);
}

static void shrink_to(struct memory_cache *cache, size_t bytes) {
    while (cache->bytes > bytes)
        evict(cache, CONTAINER_OF(list_pop(&cache->by_recency), struct entry, recency));
}

void memory_cache_clear(struct memory_cache *cache) {
    cache->clearings++;
    if (cache->cleared)
        cache->cleared(cache->owner);
    shrink_to(cache, 0);
    assert(list_is_empty(&cache->by_recency));
    map_clear(&cache->by_key, NULL);
    map_clear(&cache->by_id, NULL);
}

void memory_cache_keep(struct memory_cache *cache, struct entry *entry) {
    /* A compile error evicts no other entry, and is itself the first to be evicted. */
    bool is_error = entry->kind == ENTRY_COMPILE_ERROR;
    if (!memory_cache_has(entry)) {
        if (cost_of(entry) > cache->max_bytes - (is_error ? cache->bytes : 0))
            return;
        struct entry *replaced = memory_cache_find_id(cache, &entry->id);
        if (replaced) {
            vector_for_each (holder, &replaced->holders)
                entry_add_holder(entry, *holder);
            evict(cache, replaced);
        }
        shrink_to(cache, cache->max_bytes - cost_of(entry));
        map_insert(&cache->by_key, &entry->by_key, BYTES_OF(entry->key));
        map_insert(&cache->by_id, &entry->by_id, BYTES_OF(entry->id));
        cache->bytes += cost_of(entry_ref(entry));
    }
    list_remove(&entry->recency);
    list_append(is_error ? cache->by_recency.next : &cache->by_recency, &entry->recency);
    /* The map finds its latest insertion first, so the next request tries this entry first. */
    if (map_find(&cache->by_key, BYTES_OF(entry->key)) != &entry->by_key) {
        map_remove(&cache->by_key, &entry->by_key);
        map_insert(&cache->by_key, &entry->by_key, BYTES_OF(entry->key));
    }
}

void memory_cache_find(const struct memory_cache *cache, struct key key, struct span request,
                       struct entries *found) {
    for (struct map_node *node = map_find(&cache->by_key, BYTES_OF(key)); node;
         node = map_find_next(node)) {
        struct entry *entry = CONTAINER_OF(node, struct entry, by_key);
        if (span_equal(entry->request, request))
            entries_push(found, entry_ref(entry));
    }
}

struct entry *memory_cache_find_id(const struct memory_cache *cache, const struct entry_id *id) {
    struct map_node *node = map_find(&cache->by_id, BYTES_OF(*id));
    return node ? CONTAINER_OF(node, struct entry, by_id) : NULL;
}
