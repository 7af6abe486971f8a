#include "client/dropin/arithmetic.h"

#if defined(__x86_64__)

enum { DENORMALS_ARE_ZERO = 1 << 6, ROUNDING = 3 << 13, FLUSH_TO_ZERO = 1 << 15 };
enum { ODD_BITS = DENORMALS_ARE_ZERO | ROUNDING | FLUSH_TO_ZERO, ODD_X87_BITS = 3 << 10 };

static struct arithmetic current(void) {
    struct arithmetic mode = {.control = __builtin_ia32_stmxcsr()};
    __asm__ volatile("fnstcw %0" : "=m"(mode.x87_control));
    return mode;
}

void arithmetic_restore(const struct arithmetic *mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode->control);
    __asm__ volatile("fldcw %0" : : "m"(mode->x87_control));
}

#elif defined(__aarch64__)

enum { ROUNDING = 3 << 22, FLUSH_TO_ZERO = 1 << 24 };
enum { ODD_BITS = ROUNDING | FLUSH_TO_ZERO, ODD_X87_BITS = 0 };

static struct arithmetic current(void) {
    struct arithmetic mode = {0};
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode.control));
    return mode;
}

void arithmetic_restore(const struct arithmetic *mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode->control));
}

#else
#error "NVRTC exists for x86-64 and AArch64 alone"
#endif

bool arithmetic_is_default(void) {
    struct arithmetic mode = current();
    return !(mode.control & ODD_BITS) && !(mode.x87_control & ODD_X87_BITS);
}

struct arithmetic arithmetic_use_default(void) {
    struct arithmetic old = current();
    arithmetic_restore(&(struct arithmetic){old.control & ~(uint64_t)ODD_BITS,
                                            (uint16_t)(old.x87_control & ~ODD_X87_BITS)});
    return old;
}
