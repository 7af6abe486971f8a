/* Finds out which NVRTC the host program has loaded, and which built-ins library goes with it. */
#pragma once

#include "client/dropin/hooks.h"
#include "util/buffer.h"

struct identity {
    struct buffer path, builtins_path;
    struct buffer id;                      /* both build IDs, as kcached-compile reports them */
    struct buffer problem;                 /* why its compiles cannot be cached; else empty */
    struct daemon_connection *fork_server; /* belongs to local_worker.c */
};

/* The identity lasts as long as the process. Returns NULL without memory. */
struct identity *identity_of(struct hooked_library *library);
