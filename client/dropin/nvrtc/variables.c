#include "client/dropin/nvrtc/variables.h"

#include <stdlib.h>

#include "client/dropin/arithmetic.h"
#include "util/span.h"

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
    return arithmetic_is_default() ? NULL : ODD_ARITHMETIC;
}
