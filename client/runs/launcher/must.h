/* The launcher is a process of its own and needs far less memory than a compiler does. So it does
 * not try to go on without memory: these print a message and exit with status 1. */
#pragma once

#include "util/buffer.h"

void must(bool has_memory);
/* Zeroed. */
void *must_alloc(size_t size);

/* The buffer's contents, with a NUL after them. */
struct span must_span(struct buffer *buffer);

/* A copy with a NUL after it, to be freed. */
char *must_copy(struct span text);
