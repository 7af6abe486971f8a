/* For the tests of the nvJitLink drop-in: the releases, and inputs that each can read. */
#pragma once

#include "tests/support/dropin.h"

enum release { TOOLKITS_RELEASE, OLDEST_RELEASE, NEWEST_RELEASE };

/* Chooses the nvJitLink for what follows. The test is skipped if that release is not installed. */
void use_release(const struct daemon *daemon, enum release release);

/* Compiles a source into `output`, whose ending says to what: .ptx, .ltoir or .cubin. */
void make_input(const char *source, const char *output, const char *option);

/* Makes call.cu, whose kernel needs the function in def.cu, and the PTX and LTO-IR of both. */
void make_usual_inputs(void);

/* jitlink_user.c, with the plain or the versioned names of the chosen release's functions. */
const char *const *linker_command(bool is_versioned, const char *const *words);
#define LINKER(...) linker_command(false, WORDS(__VA_ARGS__))

/* How much the library did in the last run. Only a comparison with another run has a meaning. */
long work_done(void);

#define CREATE "create=-arch=sm_90"
#define CREATE_LTO "create=-arch=sm_90,-lto"
#define PTX_LINK CREATE, "data=2,call.ptx", "data=2,def.ptx", "complete"
#define LTO_LINK CREATE_LTO, "data=3,call.ltoir", "data=3,def.ltoir", "complete"
