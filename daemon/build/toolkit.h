/* Finds a CUDA toolkit on disk: NVIDIA's installer's, conda's, or a set of NVIDIA's pip wheels. */
#pragma once

#include "proto/wire.h"

struct toolkit {
    char *root;
    char *library;              /* libnvrtc */
    struct buffer include_dirs; /* list of absolute paths, in search order */
};

/*
 * Looks in `chosen` alone or, if that is NULL, in every usual place. False, with a sentence in
 * `problem`, if there is no NVRTC.
 */
bool toolkit_find(const char *chosen, struct toolkit *toolkit, struct buffer *problem);
void toolkit_free(struct toolkit *toolkit);
