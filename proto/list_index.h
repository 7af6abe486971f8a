/*
 * Finds an item of a wire list by its position or by a key, without reading those before it.
 *
 * An index is optional. Every function here takes NULL for it, and then reads the list from its
 * start, which is faster for a short list and is still right when memory has run out.
 */
#pragma once

#include "proto/wire.h"

struct list_index;

/* Appends a uint64_t to `hashes` for each key by which the item is to be found. */
typedef void list_hasher(struct span item, struct buffer *hashes);

/* It points into the list. `hasher` may be NULL. NULL for a short list, and without memory. */
struct list_index *list_index_new(struct span list, list_hasher *hasher);
void list_index_free(struct list_index *index);

uint64_t list_hash(struct span key);
void list_hash_add(struct buffer *hashes, uint64_t hash);

/* Its data is NULL past the last. */
struct span list_item_at(struct span list, const struct list_index *index, size_t position);

/* Visits, in the list's order, at least every item that has a key with the hash. */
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
