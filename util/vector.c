#include "util/vector.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 8 };

void vector_free(void *vector) {
    struct untyped_vector *untyped = vector;
    free(untyped->items);
    *untyped = (struct untyped_vector){0};
}

bool vector_grow(struct untyped_vector *vector, size_t item_size) {
    if (!vector->failed && vector->count == vector->capacity) {
        size_t capacity = vector->capacity ? 2 * vector->capacity : FIRST_CAPACITY;
        void *items = realloc(vector->items, capacity * item_size);
        vector->failed = !items;
        if (items)
            *vector = (struct untyped_vector){items, vector->count, capacity, false};
    }
    return !vector->failed;
}
