/* NumPy's .npy files, versions 1 to 3, of numbers in either byte order and either layout. */
#pragma once

#include "client/cli/launch/array.h"

bool npy_is_one(struct span file);

/* Turns `array->bytes` from the file into its elements. NULL, or what is wrong, as a clause. */
const char *npy_read(struct array *array);

/* All that stands before the elements. NumPy has no bfloat16, so that is written as uint16. */
void npy_append_header(struct buffer *out, const struct array *array);
