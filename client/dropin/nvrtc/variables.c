#include "client/dropin/nvrtc/variables.h"

#include <stdlib.h>

#include "proto/span.h"

const char *nvrtc_steering_variable(void) {
    static const char *const names[] = {
        "NVRTC_APPEND_FLAGS",     "NVRTCWIZ",           "NV_NVVM_VERSION",
        "NVVM_IR_VER_CHK",        "EDG_BASE",           "EDG_MODULES_PATH",
        "LLVM_OVERRIDE_PRODUCER", "DUMP_KNOBS_TO_FILE", "CAN_FINALIZE_DEBUG",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (getenv(names[i]))
            return names[i];
    }
    return NULL;
}
