#include "proto/list_index.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SHORT_LIST_BYTES = 2048 };

struct slot {
    uint64_t hash;
    size_t position;
};

struct list_index {
    struct buffer items; /* of struct span */
    struct buffer slots; /* of struct slot, by hash and then by position */
};

static int compare_slots(const void *first, const void *second) {
    const struct slot *a = first, *b = second;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static size_t item_count(const struct list_index *index) {
    return index->items.size / sizeof(struct span);
}

static size_t slot_count(const struct list_index *index) {
    return index->slots.size / sizeof(struct slot);
}

static const struct slot *slot_at(const struct list_index *index, size_t number) {
    return (const struct slot *)index->slots.data + number;
}

struct list_index *list_index_new(struct span list, list_hasher *hasher) {
    SCOPED_BUFFER(hashes);
    struct list_index *index = list.size < SHORT_LIST_BYTES ? NULL : calloc(1, sizeof *index);
    if (!index)
        return NULL;
    wire_for_each (item, list) {
        hashes.size = 0;
        if (hasher)
            hasher(item, &hashes);
        for (size_t i = 0; i < hashes.size / sizeof(uint64_t); i++) {
            struct slot slot = {((const uint64_t *)hashes.data)[i], item_count(index)};
            buffer_append(&index->slots, span_of(&slot, sizeof slot));
        }
        buffer_append(&index->items, span_of(&item, sizeof item));
    }
    if (hashes.failed || index->items.failed || index->slots.failed) {
        list_index_free(index);
        return NULL;
    }
    if (slot_count(index) > 0)
        qsort(index->slots.data, slot_count(index), sizeof(struct slot), compare_slots);
    return index;
}

void list_index_free(struct list_index *index) {
    if (!index)
        return;
    buffer_free(&index->items);
    buffer_free(&index->slots);
    free(index);
}

uint64_t list_hash(struct span key) {
    return XXH3_64bits(key.data, key.size);
}

void list_hash_add(struct buffer *hashes, uint64_t hash) {
    buffer_append(hashes, span_of(&hash, sizeof hash));
}

struct span list_item_at(struct span list, const struct list_index *index, size_t position) {
    if (index)
        return position < item_count(index) ? ((const struct span *)index->items.data)[position]
                                            : span_of(NULL, 0);
    wire_for_each (item, list) {
        if (position-- == 0)
            return item;
    }
    return span_of(NULL, 0);
}

struct list_search list_search(struct span list, const struct list_index *index, uint64_t hash) {
    size_t first = 0;
    for (size_t end = index ? slot_count(index) : 0; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (slot_at(index, middle)->hash < hash)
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
    while (search->next < slot_count(index) && slot_at(index, search->next)->hash == search->hash) {
        size_t position = slot_at(index, search->next++)->position;
        if (position == search->position) /* two of the item's keys have this hash */
            continue;
        search->position = position;
        search->item = list_item_at(search->rest, index, position);
        return true;
    }
    return false;
}

static void hash_string(struct span item, struct buffer *hashes) {
    list_hash_add(hashes, list_hash(item));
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
