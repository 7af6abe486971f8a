/* The library's convention for errors. An internal function that can fail returns a kcache_error,
 * which its caller owns, or NULL on success. Only code that handles frames returns -errno, which
 * becomes an error where the connection is given up. A public function ends with error_raise. */
#pragma once

#include "kcache.h"
#include "util/buffer.h"

/* These never return NULL: if memory has run out, they return a static error that says so. Control
 * characters in the message are escaped. */
kcache_error *error_new(kcache_code code, const char *format, ...) PRINTF_LIKE(2);
kcache_error *error_with_log(kcache_code code, struct span message, struct span log);
kcache_error *error_copy(const kcache_error *error);
kcache_error *error_no_memory(void);
kcache_error *error_interrupted(void);
kcache_error *error_no_descriptors(void);
kcache_error *error_from_message(struct span payload);

/* Hands `error` over to kcache_last_error, and returns its code. NULL gives KCACHE_OK. Any
 * failure of a call that was interrupted becomes KCACHE_ERROR_INTERRUPTED. */
kcache_code error_raise(kcache_error *error);

#define FAIL(...) error_raise(error_new(__VA_ARGS__))

/* Copies a caller's struct, which starts with its size, over the defaults in `known`. An older
 * program's shorter struct leaves the later fields at their defaults. A newer program's longer
 * struct is accepted if every field that this release lacks is zero. */
kcache_error *read_sized_struct(void *known, size_t known_size, size_t first_size,
                                const void *given, const char *type);

/* `first_last_member` is the member that came last in the type's first release. */
#define READ_SIZED_STRUCT(known, given, type, first_last_member)                                   \
    read_sized_struct(known, sizeof(type),                                                         \
                      offsetof(type, first_last_member) + sizeof((known)->first_last_member),      \
                      given, #type)
