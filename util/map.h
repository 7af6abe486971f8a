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
    struct map_node *only_bucket; /* until there are others */
    size_t bucket_count;
    size_t count;
};

/* Keeps clients from choosing keys that share a bucket. Call it before any map is used. */
void map_seed(uint64_t seed);

void map_insert(struct map *map, struct map_node *node, struct span key);
void map_remove(struct map *map, struct map_node *node);
struct map_node *map_find(const struct map *map, struct span key);

/* Another node with the same key, or NULL. */
struct map_node *map_find_next(const struct map_node *node);

/* Empties the map and frees its table. `release`, unless NULL, gets each node. */
void map_clear(struct map *map, void (*release)(struct map_node *));

/* For a node at the start of its own allocation. */
void map_node_free(struct map_node *node);
