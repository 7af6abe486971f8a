/* A kernel's argument as the shell gives it: a scalar, or an array that becomes a buffer. */
#pragma once

#include "client/cli/launch/element.h"

enum { MOST_DIMENSIONS = 64 };

struct array {
    const struct element_type *type;
    size_t shape[MOST_DIMENSIONS];
    size_t dimensions;
    struct buffer bytes; /* in C's order, and this machine's byte order */
};

/* False if the size overflows. */
static inline bool array_size(const struct array *array, size_t *bytes) {
    *bytes = array->type->size;
    for (size_t i = 0; i < array->dimensions; i++) {
        if (__builtin_mul_overflow(*bytes, array->shape[i], bytes))
            return false;
    }
    return true;
}
