/* The scalars and arrays that kcache launch reads and prints, and the types of their elements. */
#pragma once

#include "util/buffer.h"

#define ELEMENT_TYPE_NAMES "bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 and c128"

struct element_type {
    const char *name;
    char kind; /* NumPy's letter (b, i, u, f or c), or B for bfloat16, which NumPy lacks */
    size_t size;
};

/* These return NULL if there is no such type. */
const struct element_type *element_type_named(struct span name);
const struct element_type *element_type_of(char kind, size_t size);

/* Appends the value's bytes. Returns false if `text` is not a value within the type's range. */
bool element_parse(const struct element_type *type, struct span text, struct buffer *out);

/* Appends the value as text, with the fewest digits that read back as the same value. */
void element_format(const struct element_type *type, const void *bytes, struct buffer *out);

enum { MOST_DIMENSIONS = 64 };

struct array {
    const struct element_type *type;
    size_t shape[MOST_DIMENSIONS];
    size_t dimensions;   /* 0 for a scalar */
    struct buffer bytes; /* row-major, in this machine's byte order */
};

/* Computes the size that the shape needs. Returns false if it overflows. */
bool array_size(const struct array *array, size_t *bytes);
