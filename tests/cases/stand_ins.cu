#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>
#include <tuple>
#include <type_traits>
#include <utility>

struct Padded { char tag; double value; };
template <> struct std::numeric_limits<Padded> { static const int digits = 2; };

static_assert(sizeof(std::uintptr_t) == 8 && UINT32_MAX == 0xffffffff && INT_MAX == 0x7fffffff, "");
static_assert(FLT_MAX == std::numeric_limits<float>::max() && FLT_MIN == std::numeric_limits<float>::min(), "");
static_assert(DBL_MAX == std::numeric_limits<double>::max() && DBL_MIN == std::numeric_limits<double>::min(), "");
static_assert(FLT_EPSILON == std::numeric_limits<float>::epsilon(), "");
static_assert(DBL_EPSILON == std::numeric_limits<double>::epsilon(), "");
static_assert(std::is_same_v<std::remove_const_t<const int>, int> && offsetof(Padded, value) == 8, "");

static_assert(std::is_same_v<decltype(std::pow(1.f, 2)), double> && std::is_same_v<decltype(std::tanh(1)), double>, "");
static_assert(std::is_same_v<decltype(std::hypot(1.f, 2.f)), float> && std::is_same_v<decltype(std::isnan(1.f)), bool>, "");

using namespace std;

// Argument-dependent look-up finds libcu++'s pow beside std's, and the two must not be ambiguous.
static_assert(is_same_v<decltype(pow(2.0, complex<double>())), decltype(std::pow(2.0, complex<double>()))>, "");
static_assert(is_same_v<decltype(fma(1.f, 1.f, 1.f)), float> && is_same_v<decltype(std::ldexp(1, 1)), double>, "");

// Given 3 and 4, leaves 5 81 3 4 8 1 314 2.
extern "C" __global__ void use(int *p) {
    assert(p);
    auto [x, y] = make_tuple(p[0], p[1]);
    array<char, 8> word = {'f', 'o', 'u', 'r'};
    p[0] = (int)round(abs(complex<float>(x, y)));
    p[1] = (int)round(pow(x, y));
    p[2] = clamp(100, 0, x) * (int)sqrt(1);
    p[3] = strlen(word.data());
    new (p + 4) int(offsetof(Padded, value));
    p[5] = isinf(x * INFINITY) && isnan(NAN) && std::memcmp("ab", "ac", 2) < 0 && strcmp("b", "a") > 0;
    p[6] = (int)(M_PI * 100);
    p[7] = numeric_limits<Padded>::digits;
}
