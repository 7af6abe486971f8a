/* A cache of copied values by key, bounded in bytes. It evicts the least recently used first. */
#pragma once

#include "util/list.h"
#include "util/map.h"

struct lru {
    struct map by_key;
    struct list by_recency;
    size_t bytes, max_bytes;
};

void lru_init(struct lru *lru, size_t max_bytes);
void lru_clear(struct lru *lru);

/* What a key and its value count against the bound. */
size_t lru_cost(size_t key_size, size_t value_size);

/* Returns the key's value and marks it as used. The value is aligned for any type, and lasts until
 * the next put or forget. Its data is NULL if there is none. */
struct span lru_find(struct lru *lru, struct span key);

/* Replaces the key's value. A value that alone exceeds the bound is not kept. */
void lru_put(struct lru *lru, struct span key, struct span value);
void lru_forget(struct lru *lru, struct span key);
