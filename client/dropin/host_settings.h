/* Settings of the host program that change what NVRTC or nvJitLink does, but are in no key: some
 * environment variables, and the thread's floating-point mode, in which both fold constants. */
#pragma once

#include <stdint.h>

/* Each names a setting that rules out the cache, in words that fit "%s is set", or gives NULL. */
const char *host_setting_for_nvrtc(void);
const char *host_setting_for_jitlink(void);

struct float_mode {
    uint64_t control;
    uint16_t x87_control;
};

/* Sets the default mode, for a replay of a call that was served in it. Returns the old mode. */
struct float_mode host_float_mode_reset(void);
void host_float_mode_restore(const struct float_mode *mode);
