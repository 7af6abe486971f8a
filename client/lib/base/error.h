/* Errors as values, and each thread's last one. */
#pragma once

#include "kcache.h"
#include "util/buffer.h"

/* Never NULL: without memory, these give a shared error that says so. Control characters in the
 * message are escaped. */
kcache_error *error_new(kcache_code code, const char *format, ...) PRINTF_LIKE(2);
kcache_error *error_with_log(kcache_code code, struct span message, struct span log);
kcache_error *error_copy(const kcache_error *error);
kcache_error *error_no_memory(void);
kcache_error *error_no_descriptors(void);
/* Of an error_message. */
kcache_error *error_from_message(struct span payload);

/* Makes `error` this thread's last, and returns its code. NULL gives KCACHE_OK. */
kcache_code error_raise(kcache_error *error);

#define FAIL(...) error_raise(error_new(__VA_ARGS__))

/*
 * Reads a struct that starts with its size over `known`, which holds the defaults. An older
 * program's shorter struct leaves the later fields at their defaults. A newer program's longer one
 * is accepted if all that this release lacks is zero.
 */
kcache_error *read_sized_struct(void *known, size_t known_size, size_t first_size,
                                const void *given, const char *type);

/* `first_last_member` ended the type in the release that introduced it, and so never changes. */
#define READ_SIZED_STRUCT(known, given, type, first_last_member)                                   \
    read_sized_struct(known, sizeof(type),                                                         \
                      offsetof(type, first_last_member) + sizeof((known)->first_last_member),      \
                      given, #type)
