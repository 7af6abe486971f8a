/*
 * An index finds an item of a wire list by position or by key, without reading earlier items.
 *
 * An index is optional. Every function here takes NULL for it, and then reads the list from its
 * start, which is faster for a short list and is still right when memory has run out.
 */
#pragma once

#include "proto/wire.h"
#include "util/vector.h"

struct list_index;

typedef VECTOR(uint64_t) list_hashes;

/* Pushes the list_hash of each key by which the item is to be found. */
typedef void list_hasher(struct span item, list_hashes *hashes);

/* The index borrows `list`. `hasher` may be NULL. Gives NULL for a short list or without memory. */
struct list_index *list_index_new(struct span list, list_hasher *hasher);
void list_index_free(struct list_index *index);

uint64_t list_hash(struct span key);

/* Returns the item at `position`. The span's data is NULL if the list has no such item. */
struct span list_item_at(struct span list, const struct list_index *index, size_t position);

/* Visits in order each item that has a key with the hash, and perhaps others: compare each item. */
struct list_search {
    struct span item;
    size_t position;

    struct span rest;
    const struct list_index *index;
    uint64_t hash;
    size_t next;
};

struct list_search list_search(struct span list, const struct list_index *index, uint64_t hash);
bool list_search_next(struct list_search *search);

/* For a list of strings, each of which is its own key. */
struct list_index *list_index_of_strings(struct span list);
bool list_has_string(struct span list, const struct list_index *index, struct span wanted);
