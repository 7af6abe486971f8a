#include "client/dropin/nvrtc/variables.h"

#include <stdlib.h>

#include "proto/span.h"

/* NVRTC folds some constants with the host's arithmetic, so the rounding mode and the flushing of
 * denormals reach the output. The register is read directly, as libm tells only of the first. */
static bool has_default_arithmetic(void) {
#if defined(__x86_64__)
    enum { DENORMALS_ARE_ZERO = 1 << 6, ROUNDING = 3 << 13, FLUSH_TO_ZERO = 1 << 15 };
    return !(__builtin_ia32_stmxcsr() & (DENORMALS_ARE_ZERO | ROUNDING | FLUSH_TO_ZERO));
#elif defined(__aarch64__)
    enum { ROUNDING = 3 << 22, FLUSH_TO_ZERO = 1 << 24 };
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return !(control & (ROUNDING | FLUSH_TO_ZERO));
#else
#error "NVRTC exists for x86-64 and AArch64 alone"
#endif
}

/* These are of all releases from 12.8 on. tests/releases/novelties_test.c lists the other variables
 * that NVRTC reads, with the reason why each is harmless. */
const char *nvrtc_steering_variable(void) {
    static const char *const names[] = {
        "CAN_FINALIZE_DEBUG",     "DUMP_KNOBS_TO_FILE", "EDG_BASE",
        "EDG_MODULES_PATH",       "FINALIZER_CUBIE",    "FINALIZER_USE_LEGACY_ELF_BUILDER",
        "LLVM_OVERRIDE_PRODUCER", "NVRTCWIZ",           "NVRTC_APPEND_FLAGS",
        "NVVM_IR_VER_CHK",        "NV_NVVM_VERSION",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (getenv(names[i]))
            return names[i];
    }
    return has_default_arithmetic() ? NULL : "a floating-point mode other than the default";
}
