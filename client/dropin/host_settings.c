#include "client/dropin/host_settings.h"

#include <stdbool.h>
#include <stdlib.h>

/* The registers are used directly: libm knows only of rounding, and few programs load it. */
#if defined(__x86_64__)

enum { DENORMALS_ARE_ZERO = 1 << 6, ROUNDING = 3 << 13, FLUSH_TO_ZERO = 1 << 15 };
enum { MODE_BITS = DENORMALS_ARE_ZERO | ROUNDING | FLUSH_TO_ZERO, X87_MODE_BITS = 3 << 10 };

static struct float_mode current(void) {
    struct float_mode mode = {.control = __builtin_ia32_stmxcsr()};
    __asm__ volatile("fnstcw %0" : "=m"(mode.x87_control));
    return mode;
}

void host_float_mode_restore(const struct float_mode *mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode->control);
    __asm__ volatile("fldcw %0" : : "m"(mode->x87_control));
}

#elif defined(__aarch64__)

enum { ROUNDING = 3 << 22, FLUSH_TO_ZERO = 1 << 24 };
enum { MODE_BITS = ROUNDING | FLUSH_TO_ZERO, X87_MODE_BITS = 0 };

static struct float_mode current(void) {
    struct float_mode mode = {0};
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode.control));
    return mode;
}

void host_float_mode_restore(const struct float_mode *mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode->control));
}

#else
#error "NVRTC exists for x86-64 and AArch64 alone"
#endif

struct float_mode host_float_mode_reset(void) {
    struct float_mode old = current();
    host_float_mode_restore(&(struct float_mode){old.control & ~(uint64_t)MODE_BITS,
                                                 (uint16_t)(old.x87_control & ~X87_MODE_BITS)});
    return old;
}

static const char *first_setting(const char *const *variables) {
    for (; *variables; variables++) {
        if (getenv(*variables))
            return *variables;
    }
    return NULL;
}

static const char *float_setting(void) {
    struct float_mode mode = current();
    bool is_default = !(mode.control & MODE_BITS) && !(mode.x87_control & X87_MODE_BITS);
    return is_default ? NULL : "a floating-point mode other than the default";
}

/* The list covers all releases from 12.8 on. tests/releases/novelties_test.c lists the other
 * variables that NVRTC reads, with the reason why each is harmless. */
const char *host_setting_for_nvrtc(void) {
    const char *variable = first_setting((const char *const[]){
        "CAN_FINALIZE_DEBUG", "DUMP_KNOBS_TO_FILE", "EDG_BASE", "EDG_MODULES_PATH",
        "FINALIZER_CUBIE", "FINALIZER_USE_LEGACY_ELF_BUILDER", "LLVM_OVERRIDE_PRODUCER", "NVRTCWIZ",
        "NVRTC_APPEND_FLAGS", "NVVM_IR_VER_CHK", "NV_NVVM_VERSION", NULL});
    return variable ? variable : float_setting();
}

/* nvJitLink reads some of these only once, so their present values cannot go into a key. It also
 * reads MAKEFLAGS, LIBNVVM_DISABLE_CONCURRENT_API and OPENSSL_ia32cap, which only affect speed. */
const char *host_setting_for_jitlink(void) {
    const char *variable = first_setting((const char *const[]){
        "AS_SECURE_LOG_FILE", "CAN_FINALIZE_DEBUG", "DUMP_KNOBS_TO_FILE", "FINALIZER_CUBIE",
        "FINALIZER_USE_LEGACY_ELF_BUILDER", "LIBNVVM_NVVM_VERSION", "LLVM_OVERRIDE_PRODUCER",
        "NVJITLINK_TRACE_MESSAGES", "NVVM_IR_VER_CHK", "NV_NVVM_VERSION", NULL});
    return float_setting() ? float_setting() : variable;
}
