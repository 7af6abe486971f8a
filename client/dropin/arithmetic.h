/*
 * The calling thread's floating-point mode. NVRTC and nvJitLink fold some constants with the host's
 * arithmetic, so the rounding mode and the flushing of denormals reach their output. The registers
 * are used directly: libm tells only of the rounding, and most processes would not load it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For a warning. It can stand where the name of a variable does. */
#define ODD_ARITHMETIC "a floating-point mode other than the default"

struct arithmetic {
    uint64_t control;
    uint16_t x87_control;
};

bool arithmetic_is_default(void);

/* For work that was served in the default mode, and is made up for later. Returns the old mode. */
struct arithmetic arithmetic_use_default(void);
void arithmetic_restore(const struct arithmetic *mode);
