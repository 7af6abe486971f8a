/* An intrusive hash table keyed by bytes. Keys may repeat. A zeroed map is empty and ready. */
#pragma once

#include "util/span.h"

struct map_node {
    struct map_node *next;
    uint64_t hash;
    struct span key; /* borrowed for as long as the node is in a map */
};

struct map {
    struct map_node **buckets;
    struct map_node *only_bucket; /* used while `buckets` is NULL, so that insertion cannot fail */
    size_t bucket_count;
    size_t count;
};

/* A secret seed keeps an adversary from filling one bucket. Set it before any map is used. */
void map_seed(uint64_t seed);

void map_insert(struct map *map, struct map_node *node, struct span key);
void map_remove(struct map *map, struct map_node *node);
struct map_node *map_find(const struct map *map, struct span key);

/* Returns the next node with the same key, or NULL. */
struct map_node *map_find_next(const struct map_node *node);

/* Empties the map and frees its table. `release`, unless NULL, gets each node. */
void map_clear(struct map *map, void (*release)(struct map_node *));

/* A `release` for map_clear, for nodes that stand at the start of their own allocation. */
void map_node_free(struct map_node *node);
