#include "daemon/base/lru.h"

#include <assert.h>

#include "util/alloc.h"

struct item {
    struct map_node node;
    struct list recency;
    size_t value_size;
    _Alignas(max_align_t) char bytes[]; /* the value, then the key */
};

void lru_init(struct lru *lru, size_t max_bytes) {
    *lru = (struct lru){.max_bytes = max_bytes};
    list_init(&lru->by_recency);
}

void lru_clear(struct lru *lru) {
    map_clear(&lru->by_key, map_node_free);
    lru_init(lru, lru->max_bytes);
}

size_t lru_cost(size_t key_size, size_t value_size) {
    return sizeof(struct item) + key_size + value_size;
}

struct span lru_find(struct lru *lru, struct span key) {
    struct item *item = (struct item *)map_find(&lru->by_key, key);
    if (!item)
        return span_of(NULL, 0);
    list_remove(&item->recency);
    list_append(&lru->by_recency, &item->recency);
    return span_of(item->bytes, item->value_size);
}

static void drop(struct lru *lru, struct item *item) {
    assert(lru->bytes >= lru_cost(item->node.key.size, item->value_size));
    lru->bytes -= lru_cost(item->node.key.size, item->value_size);
    map_remove(&lru->by_key, &item->node);
    list_remove(&item->recency);
    free(item);
}

void lru_forget(struct lru *lru, struct span key) {
    struct item *item = (struct item *)map_find(&lru->by_key, key);
    if (item)
        drop(lru, item);
}

void lru_put(struct lru *lru, struct span key, struct span value) {
    size_t cost = lru_cost(key.size, value.size);
    if (cost > lru->max_bytes) {
        lru_forget(lru, key);
        return;
    }
    /* Copy first, as the key or the value may point into the item that is replaced. */
    struct item *item = must_alloc(cost);
    item->value_size = value.size;
    memcpy(item->bytes, value.data, value.size);
    key.data = memcpy(item->bytes + value.size, key.data, key.size);
    lru_forget(lru, key);
    while (lru->bytes > lru->max_bytes - cost)
        drop(lru, CONTAINER_OF(list_pop(&lru->by_recency), struct item, recency));
    map_insert(&lru->by_key, &item->node, key);
    list_append(&lru->by_recency, &item->recency);
    lru->bytes += cost;
}
