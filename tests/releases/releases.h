/* The oldest NVRTC that has precompiled headers, and the newest that there is. */
#pragma once

#include "tests/support/dropin.h"

enum release { OLDEST, NEWEST, RELEASE_COUNT };

/* Each is a wheel in $KCACHE_TEST_PYTHON; the test is skipped without that. */
const char *release_library(enum release release);

/* A daemon whose own NVRTC is that release, with a store of its own. The name "a" makes it the one
 * that programs find. `flags` may be NULL. */
struct daemon *release_daemon(const char *name, enum release release, const char *const *flags);

/* release_user.c, compiling k.cu with those words. */
#define RELEASE_USER(release, ...)                                                                 \
    WORDS(built("tests/releases/release-user"), release_library(release), __VA_ARGS__)

#define KERNEL "extern \"C\" __global__ void k(float *p) { p[threadIdx.x] *= 2.5f; }\n"
#define TILE_KERNEL "__tile_global__ void tiled(int *p) { *p = 1; }\n"
