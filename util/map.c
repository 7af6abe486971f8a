#include "util/map.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_BUCKET_COUNT = 16 };

static uint64_t hash_seed;

void map_seed(uint64_t seed) {
    hash_seed = seed;
}

static uint64_t hash_of(struct span key) {
    return XXH3_64bits_withSeed(key.data, key.size, hash_seed);
}

static struct map_node **bucket_of(const struct map *map, uint64_t hash) {
    return map->buckets ? &map->buckets[hash & (map->bucket_count - 1)]
                        : (struct map_node **)&map->only_bucket;
}

static void push(struct map *map, struct map_node *node) {
    struct map_node **bucket = bucket_of(map, node->hash);
    node->next = *bucket;
    *bucket = node;
}

/* Without memory the chains just get longer. */
static void grow(struct map *map) {
    struct map old = *map;
    size_t count = old.buckets ? old.bucket_count * 4 : FIRST_BUCKET_COUNT;
    struct map_node **buckets = calloc(count, sizeof(void *));
    if (!buckets)
        return;
    *map = (struct map){.buckets = buckets, .bucket_count = count, .count = old.count};
    for (size_t i = 0; i == 0 || i < old.bucket_count; i++) {
        for (struct map_node *node = *bucket_of(&old, i), *next; node; node = next) {
            next = node->next;
            push(map, node);
        }
    }
    free(old.buckets);
}

void map_insert(struct map *map, struct map_node *node, struct span key) {
    if (map->count++ > map->bucket_count + 1)
        grow(map);
    node->key = key;
    node->hash = hash_of(key);
    push(map, node);
}

void map_remove(struct map *map, struct map_node *node) {
    struct map_node **link = bucket_of(map, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    map->count--;
}

static struct map_node *find_from(struct map_node *node, uint64_t hash, struct span key) {
    while (node && (node->hash != hash || !span_equal(node->key, key)))
        node = node->next;
    return node;
}

struct map_node *map_find(const struct map *map, struct span key) {
    if (map->count == 0)
        return NULL;
    uint64_t hash = hash_of(key);
    return find_from(*bucket_of(map, hash), hash, key);
}

struct map_node *map_find_next(const struct map_node *node) {
    return find_from(node->next, node->hash, node->key);
}

void map_clear(struct map *map, void (*release)(struct map_node *)) {
    for (size_t i = 0; release && (i == 0 || i < map->bucket_count); i++) {
        for (struct map_node *node = *bucket_of(map, i), *next; node; node = next) {
            next = node->next;
            release(node);
        }
    }
    free(map->buckets);
    *map = (struct map){0};
}

void map_node_free(struct map_node *node) {
    free(node);
}
