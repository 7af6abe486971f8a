/*
 * A growable array of any one type. A zeroed vector is empty and ready:
 *
 *     SCOPED_VECTOR(int, sockets);
 *     vector_push(&sockets, fd);
 *     vector_for_each (socket, &sockets)
 *         close(*socket);
 *
 * Each VECTOR(type) is a type of its own, so give it a typedef to pass it to a function.
 */
#pragma once

#include "util/span.h"

struct untyped_vector {
    void *items;
    size_t count, capacity;
    /* Set for good when memory runs out, so that a series of pushes needs one check. */
    bool failed;
};

#define VECTOR(type)                                                                               \
    union {                                                                                        \
        struct untyped_vector untyped;                                                             \
        struct {                                                                                   \
            __typeof__(type) *items;                                                               \
            size_t count, capacity;                                                                \
            bool failed;                                                                           \
        };                                                                                         \
    }

#define SCOPED_VECTOR(type, name) CLEANUP(vector_free) VECTOR(type)(name) = {0}

/* Takes any VECTOR, and leaves it empty. What the items point to is the caller's to free. */
void vector_free(void *vector);

/* For vector_push. Makes room for one more item, or sets `failed` and returns false. */
bool vector_grow(struct untyped_vector *vector, size_t item_size);

/* Appends a copy of the value, which may move the items. False if memory has run out. */
#define vector_push(vector, ...)                                                                   \
    (vector_grow(&(vector)->untyped, sizeof(__typeof__(*(vector)->items)))                         \
         ? ((vector)->items[(vector)->count++] = (__VA_ARGS__), true)                              \
         : false)

/* `item` points to each in turn. Do not push within the loop. */
#define vector_for_each(item, vector)                                                              \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* The items as bytes, for hashing or sending them. */
#define vector_span(vector)                                                                        \
    span_of((vector)->items ? (const void *)(vector)->items : "",                                  \
            (vector)->count * sizeof(__typeof__(*(vector)->items)))
