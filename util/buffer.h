/* A growable run of bytes. A zeroed buffer is empty and ready. */
#pragma once

#include <stdarg.h>

#include "util/span.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    /* Set for good when memory runs out, so that a series of appends needs one check. */
    bool failed;
};

#define SCOPED_BUFFER(name) CLEANUP(buffer_free) struct buffer name = {0}

void buffer_free(struct buffer *buffer);

/* Makes room for `count` more bytes and returns where they would start, or NULL. */
char *buffer_reserve(struct buffer *buffer, size_t count);

void buffer_append(struct buffer *buffer, struct span bytes);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* The contents with a NUL after them, valid until the next change. Never NULL. */
const char *buffer_text(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer) {
    return span_of(buffer->data ? buffer->data : "", buffer->size);
}

/* Moves the contents out, leaving the buffer empty. */
static inline struct buffer buffer_take(struct buffer *buffer) {
    struct buffer taken = *buffer;
    *buffer = (struct buffer){0};
    return taken;
}
