#pragma once

#include "tests/support/daemon.h"

/*
 * Compiles through the daemon, and requires every output, the log and the lowered names to be what
 * NVRTC itself gives now for the same program name and effective options.
 */
const kcache_module *compile_like_nvrtc(const struct daemon *daemon, kcache_request request);
