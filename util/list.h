/* An intrusive, circular, doubly linked list. The head is a node too. */
#pragma once

#include "util/span.h"

struct list {
    struct list *previous, *next;
};

static inline void list_init(struct list *list) {
    list->previous = list->next = list;
}

/* True for a head that has no items, and for an item that is in no list. */
static inline bool list_is_empty(const struct list *list) {
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *item) {
    *item = (struct list){list->previous, list};
    list->previous->next = item;
    list->previous = item;
}

/* Does nothing to an item that is in no list, if it was initialized or removed before. */
static inline void list_remove(struct list *item) {
    item->previous->next = item->next;
    item->next->previous = item->previous;
    list_init(item);
}

/* Removes the first item and returns it, or NULL. */
static inline struct list *list_pop(struct list *list) {
    struct list *item = list->next;
    if (item == list)
        return NULL;
    list->next = item->next;
    item->next->previous = list;
    list_init(item);
    return item;
}

/* Moves all items of `from` to the head `to`, which need not be initialized. */
static inline void list_move(struct list *to, struct list *from) {
    list_append(from, to);
    list_remove(from);
}

/* The body must not remove items. */
#define list_for_each(item, head)                                                                  \
    for (struct list * (item) = (head)->next; (item) != (head); (item) = (item)->next)

static inline size_t list_count(const struct list *list) {
    size_t count = 0;
    list_for_each (item, list)
        count++;
    return count;
}
