/*
 * One entry for each hook. A thunk does not know its function's type. It takes more arguments than
 * any has, in registers and on the stack, and hands them all on, so newer functions work too.
 */
#include "client/dropin/calls.h"

#define EXPORTED __attribute__((visibility("default")))

#define PARAMETERS                                                                                 \
    void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, double s, double t,    \
        double u, double v
#define ARGUMENTS a, b, c, d, e, f, g, h, s, t, u, v

EXPORTED struct hook kcache_dropin_hooks[MOST_HOOKS];

__attribute__((noinline)) static intptr_t dispatch(PARAMETERS, unsigned index) {
    const struct hook *hook = &kcache_dropin_hooks[index];
    int result = 0;
    if (calls_answer(hook, (void *const[]){a, b, c, d, e, f}, &result))
        return result;
    return ((intptr_t(*)(PARAMETERS))hook->real)(ARGUMENTS); // NOLINT(performance-no-int-to-ptr)
}

// clang-format off
#define THUNK(digits) \
    EXPORTED intptr_t kcache_dropin_thunk_##digits(PARAMETERS); \
    intptr_t kcache_dropin_thunk_##digits(PARAMETERS) { return dispatch(ARGUMENTS, 0x##digits); }
#define ROW(x) \
    THUNK(x##0) THUNK(x##1) THUNK(x##2) THUNK(x##3) THUNK(x##4) THUNK(x##5) THUNK(x##6) THUNK(x##7) \
    THUNK(x##8) THUNK(x##9) THUNK(x##a) THUNK(x##b) THUNK(x##c) THUNK(x##d) THUNK(x##e) THUNK(x##f)
ROW(0) ROW(1) ROW(2) ROW(3) ROW(4) ROW(5) ROW(6) ROW(7)
ROW(8) ROW(9) ROW(a) ROW(b) ROW(c) ROW(d) ROW(e) ROW(f)
    // clang-format on
