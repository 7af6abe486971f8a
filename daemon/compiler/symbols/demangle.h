#pragma once

#include "util/buffer.h"

/*
 * Appends a symbol as the source would spell it: "img::blur<float, 3>(float*)". A kernel's "void"
 * and the scopes that have no name in the source are left out. Other symbols stay as they are.
 */
void demangle(struct buffer *out, struct span symbol);

/* A signature without its parameter list. */
struct span signature_name(struct span signature);
