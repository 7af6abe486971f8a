/* Allocation for programs that cannot go on without memory. A failure aborts, so this is not for
 * code that runs inside someone else's program. */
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

/* The same, with a NUL after the bytes. */
static inline struct span must_string(struct buffer *buffer) {
    const char *text = buffer_text(buffer);
    return span_of(text, must_span(buffer).size);
}

/* Takes the result of a call that fails only for lack of memory. */
static inline void must(bool has_succeeded) {
    if (!has_succeeded)
        out_of_memory();
}
