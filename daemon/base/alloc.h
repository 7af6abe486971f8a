/* Allocation for the daemon's processes, which end when it fails: clients reconnect and retry. */
#pragma once

#include <stdlib.h>

#include "util/buffer.h"

_Noreturn void out_of_memory(void);

/* Zeroed. */
void *must_alloc(size_t size);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

/* A copy with a NUL after it. */
char *must_copy(struct span bytes);

/* The whole of a buffer: a cut-off one must never pass for a request or a manifest. */
static inline struct span must_span(const struct buffer *buffer) {
    if (buffer->failed)
        out_of_memory();
    return buffer_span(buffer);
}
