// Runs the stand-ins' own functions on the host, beside the C library's. Prints those that differ.
#include <cctype>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>

#define __device__
#define __nv_aligned_device_malloc(size, alignment) nullptr
#undef FP_ILOGBNAN
namespace own {
#include "ctype.h"
#include "math.h"
#include "stdlib.h"
#include "string.h"
using namespace __kcache;
} // namespace own

static int failures;

#define CHECK(condition)                                                                           \
    if (!(condition))                                                                              \
    failures++, std::puts(#condition)
#define SAME(call) CHECK(own::call == std::call)
#define SAME_TRUTH(call) CHECK(!own::call == !std::call)
#define SAME_SIGN(call) CHECK((own::call > 0) == (std::call > 0) && !own::call == !std::call)
#define SAME_BYTES(function, ...)                                                                  \
    {                                                                                              \
        char ours[32], theirs[32];                                                                 \
        for (char *to : {ours, theirs})                                                            \
            std::strcpy((char *)std::memset(to, '#', sizeof ours), a);                             \
        char *to = ours;                                                                           \
        CHECK(own::function(to, __VA_ARGS__) == ours);                                             \
        to = theirs;                                                                               \
        std::function(to, __VA_ARGS__);                                                            \
        CHECK(std::memcmp(ours, theirs, sizeof ours) == 0);                                        \
    }

static void check_character(int c) {
    SAME_TRUTH(isalnum(c));
    SAME_TRUTH(isalpha(c));
    SAME_TRUTH(isblank(c));
    SAME_TRUTH(iscntrl(c));
    SAME_TRUTH(isdigit(c));
    SAME_TRUTH(isgraph(c));
    SAME_TRUTH(islower(c));
    SAME_TRUTH(isprint(c));
    SAME_TRUTH(ispunct(c));
    SAME_TRUTH(isspace(c));
    SAME_TRUTH(isupper(c));
    SAME_TRUTH(isxdigit(c));
    SAME(tolower(c));
    SAME(toupper(c));
}

static void check_strings(const char *a, const char *b, size_t n) {
    SAME(strlen(a));
    CHECK(own::strnlen(a, n) == strnlen(a, n));
    SAME_SIGN(strcmp(a, b));
    SAME_SIGN(strncmp(a, b, n));
    SAME_SIGN(memcmp(a, b, n));
    SAME(memchr(a, *b, n));
    SAME(strchr(a, *b));
    SAME(strrchr(a, *b));
    SAME(strspn(a, b));
    SAME(strcspn(a, b));
    SAME(strpbrk(a, b));
    SAME(strstr(a, b));
    SAME_BYTES(strcpy, b)
    SAME_BYTES(strncpy, b, n)
    SAME_BYTES(strcat, b)
    SAME_BYTES(strncat, b, n)
    SAME_BYTES(memmove, to + 1, n)
}

template <class T> static void check_numbers() {
    using limits = std::numeric_limits<T>;
    const T numbers[] = {0,
                         -1,
                         limits::min(),
                         -limits::denorm_min(),
                         limits::max(),
                         -limits::infinity(),
                         limits::quiet_NaN()};
    for (T x : numbers) {
        SAME(fpclassify(x));
        SAME(isnormal(x));
        for (T y : numbers) {
            SAME(isgreater(x, y));
            SAME(isgreaterequal(x, y));
            SAME(isless(x, y));
            SAME(islessequal(x, y));
            SAME(islessgreater(x, y));
            SAME(isunordered(x, y));
        }
    }
}

int main() {
    static const char texts[][8] = {"", "a", "ab", "aab", "abab", "ba", "\xe9z"};
    for (int c = EOF; c < 256; c++)
        check_character(c);
    for (const char *a : texts)
        for (const char *b : texts)
            for (size_t n = 0; n < 6; n++)
                check_strings(a, b, n);
    check_numbers<float>();
    check_numbers<double>();
    SAME(div(-7, 2).quot);
    SAME(div(-7L, 2L).rem);
    SAME(lldiv(7, -2).rem);
    CHECK(!own::calloc(size_t(1) << 63, 2));
    return failures > 0;
}
