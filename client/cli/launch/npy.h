/* Reads and writes NumPy's .npy files: versions 1 to 3, in either byte order and either layout. */
#pragma once

#include "client/cli/launch/element.h"

bool npy_has_magic(struct span file);
bool npy_has_ending(const char *path);

/* Replaces the file in `array->bytes` with its elements, and sets the type and the shape. Returns
 * NULL, or a problem to print after the file's name. */
const char *npy_read(struct array *array);

/* Appends what precedes the elements. NumPy has no bfloat16, so that type is written as uint16. */
void npy_append_header(struct buffer *out, const struct array *array);
