/* The types of the scalars and array elements that kcache launch reads and prints. */
#pragma once

#include "util/buffer.h"

struct element_type {
    const char *name;
    char kind; /* as in NumPy: b, i, u, f or c; and B for bfloat16, which it lacks */
    size_t size;
};

extern const char element_type_names[];

/* NULL if there is none. */
const struct element_type *element_type_named(struct span name);
const struct element_type *element_type_of(char kind, size_t size);

/* Appends the value's bytes. False if the text is not one, or is out of the type's range. */
bool element_parse(const struct element_type *type, struct span text, struct buffer *out);

/* With the fewest digits that read back as the same value. */
void element_format(const struct element_type *type, const void *bytes, struct buffer *out);
