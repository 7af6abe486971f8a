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
    /* A list in search order; the stand-ins are last. These paths are part of every request, so
     * links in them are resolved: all ways to one toolkit then share entries. */
    struct buffer include_dirs;
    struct buffer spelled_dirs; /* list: the same, as they were found */
    struct buffer growing_dirs; /* list: where an installer would add a part that is missing */
};

/*
 * Looks in `chosen` alone or, if that is NULL, in every usual place. False, with a sentence in
 * `problem`, if there is no NVRTC.
 */
bool toolkit_find(const char *chosen, struct toolkit *toolkit, struct buffer *problem);
void toolkit_free(struct toolkit *toolkit);
