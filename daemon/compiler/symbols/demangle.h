/* Turns mangled symbols back into the names that a user would write. */
#pragma once

#include "util/buffer.h"

/* Appends a symbol as the source would spell it: "img::blur<float, 3>(float*)". A kernel's "void"
 * and unnamed scopes are left out. A symbol that is not mangled is appended unchanged. */
void demangle(struct buffer *out, struct span symbol);

/* Returns a signature without its parameter list. */
struct span demangle_without_params(struct span signature);
