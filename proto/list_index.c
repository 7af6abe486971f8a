#include "proto/list_index.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SHORT_LIST_BYTES = 2048 };

struct indexed_key {
    uint64_t hash;
    size_t position;
};

struct list_index {
    VECTOR(struct span) items;
    VECTOR(struct indexed_key) slots; /* by hash and then by position */
};

static int compare_slots(const void *first, const void *second) {
    const struct indexed_key *a = first, *b = second;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

struct list_index *list_index_new(struct span list, list_hasher *hasher) {
    CLEANUP(vector_free) list_hashes hashes = {0};
    struct list_index *index = list.size < SHORT_LIST_BYTES ? NULL : calloc(1, sizeof *index);
    if (!index)
        return NULL;
    wire_for_each (item, list) {
        hashes.count = 0;
        if (hasher)
            hasher(item, &hashes);
        vector_for_each (hash, &hashes)
            vector_push(&index->slots, (struct indexed_key){*hash, index->items.count});
        vector_push(&index->items, item);
    }
    if (hashes.failed || index->items.failed || index->slots.failed) {
        list_index_free(index);
        return NULL;
    }
    if (index->slots.count > 0)
        qsort(index->slots.items, index->slots.count, sizeof(struct indexed_key), compare_slots);
    return index;
}

void list_index_free(struct list_index *index) {
    if (!index)
        return;
    vector_free(&index->items);
    vector_free(&index->slots);
    free(index);
}

uint64_t list_hash(struct span key) {
    return XXH3_64bits(key.data, key.size);
}

struct span list_item_at(struct span list, const struct list_index *index, size_t position) {
    if (index)
        return position < index->items.count ? index->items.items[position] : span_of(NULL, 0);
    wire_for_each (item, list) {
        if (position-- == 0)
            return item;
    }
    return span_of(NULL, 0);
}

struct list_search list_search(struct span list, const struct list_index *index, uint64_t hash) {
    size_t first = 0;
    for (size_t end = index ? index->slots.count : 0; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (index->slots.items[middle].hash < hash)
            first = middle + 1;
        else
            end = middle;
    }
    return (struct list_search){
        .position = SIZE_MAX, .rest = list, .index = index, .hash = hash, .next = first};
}

bool list_search_next(struct list_search *search) {
    const struct list_index *index = search->index;
    if (!index) {
        search->position = search->next++;
        return wire_list_next(&search->rest, &search->item);
    }
    while (search->next < index->slots.count &&
           index->slots.items[search->next].hash == search->hash) {
        size_t position = index->slots.items[search->next++].position;
        if (position == search->position) /* two of the item's keys have this hash */
            continue;
        search->position = position;
        search->item = list_item_at(search->rest, index, position);
        return true;
    }
    return false;
}

static void hash_string(struct span item, list_hashes *hashes) {
    vector_push(hashes, list_hash(item));
}

struct list_index *list_index_of_strings(struct span list) {
    return list_index_new(list, hash_string);
}

bool list_has_string(struct span list, const struct list_index *index, struct span wanted) {
    for (struct list_search search = list_search(list, index, list_hash(wanted));
         list_search_next(&search);) {
        if (span_equal(search.item, wanted))
            return true;
    }
    return false;
}
