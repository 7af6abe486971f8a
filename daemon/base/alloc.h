/* Allocation for the daemon's processes. A failure aborts, and clients reconnect and retry. */
#pragma once

#include <stdlib.h>

#include "util/buffer.h"

_Noreturn void out_of_memory(void);

/* The memory is zeroed. The caller frees what these three functions return. */
void *must_alloc(size_t size);
char *must_format(const char *format, ...) PRINTF_LIKE(1);

/* Returns a copy with a NUL after it. */
char *must_copy(struct span bytes);

/* Aborts if an append has failed, as a truncated request or manifest must never be used. */
static inline struct span must_span(const struct buffer *buffer) {
    if (buffer->failed)
        out_of_memory();
    return buffer_span(buffer);
}
