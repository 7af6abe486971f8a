/* cmocka, and assertions that show the text when they fail. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/io.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* For the analyzer, which does not know that a failed cmocka assertion leaves the test. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            __builtin_trap();                                                                      \
        }                                                                                          \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *searched = (text);                                                             \
        if (!strstr(searched, part))                                                               \
            fail_msg("\"%s\" is not in: %s", part, searched);                                      \
    } while (0)

#define assert_lacks(text, part)                                                                   \
    do {                                                                                           \
        if (strstr(text, part))                                                                    \
            fail_msg("\"%s\" is in: %s", part, text);                                              \
    } while (0)

#define assert_span_is(span, text)                                                                 \
    do {                                                                                           \
        if (!span_is(span, text))                                                                  \
            fail_msg("\"%.*s\" is not \"%s\"", SPAN_FORMAT(span), text);                           \
    } while (0)

/* A NULL-terminated list of strings. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* xorshift64*, so that a property test does the same on every run. */
static inline uint32_t random_below(uint64_t *seed, size_t bound) {
    *seed ^= *seed >> 12;
    *seed ^= *seed << 25;
    *seed ^= *seed >> 27;
    return (uint32_t)(((*seed * 0x2545f4914f6cdd1d) >> 32) % bound);
}
