/* Options as people type them for nvcc, CuPy and PyCUDA, turned into one spelling of NVRTC's. */
#pragma once

#include "proto/wire.h"

struct translation {
    struct buffer options; /* list, without the arch */
    /* Lists of -I, which nvcc seeks after its own folder, and after all others. */
    struct buffer system_paths, last_paths;
    struct buffer arch;
    struct buffer source_arch; /* unless empty, the source is read for this arch instead */
    bool is_relocatable;       /* by -rdc or -dlto */
    bool asks_for_link;
};

/*
 * Options that do nothing here are dropped, each with a line in `notes`. Unknown ones pass, for
 * NVRTC to judge. False, with a sentence in `problem`, for one that cannot be honoured.
 */
bool options_translate(struct span options, struct translation *translation, struct buffer *notes,
                       struct buffer *problem);
void translation_free(struct translation *translation);
