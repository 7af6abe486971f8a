/* Which NVRTC the program has loaded. */
#pragma once

#include "client/dropin/hooks.h"
#include "util/buffer.h"

struct compiler {
    struct buffer path, builtins_path;
    struct buffer id;          /* the build IDs of the two, as kcached-compile gives them */
    struct buffer problem;     /* why kcache cannot stand in for it; else empty */
    struct connection *lender; /* lender.c's */
};

/* It lasts as long as the process. NULL without memory. */
struct compiler *compiler_of(struct hooked_library *library);
