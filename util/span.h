/* A span is a run of bytes that something else owns. This file also has a few general macros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* For printf's "%.*s". */
#define SPAN_FORMAT(span) (int)(span).size, (span).data

struct span {
    const char *data;
    size_t size;
};

static inline struct span span_of(const void *data, size_t size) {
    return (struct span){data, size};
}

/* NULL counts as the empty string. */
static inline struct span span_text(const char *text) {
    return text ? span_of(text, strlen(text)) : span_of("", 0);
}

static inline struct span span_skip(struct span span, size_t count) {
    return span_of(span.data + count, span.size - count);
}

static inline bool span_starts_with(struct span span, struct span prefix) {
    return span.size >= prefix.size &&
           (prefix.size == 0 || memcmp(span.data, prefix.data, prefix.size) == 0);
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && (a.data == b.data || span_starts_with(a, b));
}

static inline bool span_is(struct span span, const char *text) {
    return span_equal(span, span_text(text));
}

static inline bool span_has_nul(struct span span) {
    return span.size > 0 && memchr(span.data, '\0', span.size) != NULL;
}

static inline bool span_contains(struct span span, const char *text) {
    return memmem(span.data, span.size, text, strlen(text)) != NULL;
}

/* Returns what precedes the first `separator`, or all of `rest`, and advances `rest` past both. */
static inline struct span span_cut(struct span *rest, char separator) {
    const char *end = memchr(rest->data, separator, rest->size);
    struct span piece = span_of(rest->data, end ? (size_t)(end - rest->data) : rest->size);
    *rest = span_skip(*rest, piece.size + (end != NULL));
    return piece;
}

/* If `span` starts with `prefix`, removes the prefix and returns true. */
static inline bool span_strip(struct span *span, const char *prefix) {
    bool starts = span_starts_with(*span, span_text(prefix));
    if (starts)
        *span = span_skip(*span, strlen(prefix));
    return starts;
}

/* Advances `span` past the first `mark`. If there is none, empties it and returns false. */
static inline bool span_skip_past(struct span *span, const char *mark) {
    const char *found = memmem(span->data, span->size, mark, strlen(mark));
    *span = span_skip(*span, found ? (size_t)(found - span->data) + strlen(mark) : span->size);
    return found != NULL;
}

/* Returns the span without the NULs and the characters of `bytes` at either end. */
static inline struct span span_trim(struct span span, const char *bytes) {
    while (span.size > 0 && strchr(bytes, span.data[0]))
        span = span_skip(span, 1);
    while (span.size > 0 && strchr(bytes, span.data[span.size - 1]))
        span.size--;
    return span;
}
