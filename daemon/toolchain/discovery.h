/* Finds a CUDA toolkit on disk: NVIDIA's installer's, conda's, or a set of NVIDIA's pip wheels. */
#pragma once

#include "proto/wire.h"

struct toolkit {
    char *root;
    const char *passed_over; /* $CUDA_HOME, if that is set and has no NVRTC */
    char *library;           /* libnvrtc */
    char *builtins;          /* libnvrtc-builtins, or "" */
    char *linker;            /* libnvJitLink, or "" */
    char *device_runtime;    /* libcudadevrt.a, or "" */
    /* A list in search order, which ends with kcache's stand-ins for the standard headers. These
     * paths are part of every request, and links are resolved so that aliases share entries. */
    struct buffer include_dirs;
    struct buffer spelled_dirs; /* a list of the toolkit's include folders, links unresolved */
    struct buffer growing_dirs; /* a list of folders where an installer would add a missing part */
};

/* Fills in a zeroed toolkit from `chosen` alone or, if that is NULL, from the first usual place
 * that has NVRTC. False, with a sentence in `problem`, if there is none. */
bool toolkit_find(const char *chosen, struct toolkit *toolkit, struct buffer *problem);
void toolkit_free(struct toolkit *toolkit);
