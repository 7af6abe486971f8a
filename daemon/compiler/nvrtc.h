/* NVRTC, opened at run time so that one build serves CUDA 12 and 13. */
#pragma once

#include "proto/compiler.h"

/* What one call of nvrtcCompileProgram gave. */
struct nvrtc_output {
    enum failure failure;
    struct buffer problem; /* a sentence, if there is a failure */
    struct buffer log;
    struct buffer cubin;
    struct buffer ptx;
    struct buffer ltoir;
    struct buffer lowered_names; /* list of named_text */
};

struct nvrtc_info {
    char version[16];
    struct buffer build_id;
    struct buffer archs; /* list of strings */
};

/* Loads the library and the built-ins beside it. NULL, with a sentence in `problem`, on failure. */
const struct nvrtc_info *nvrtc_load(const char *library_path, struct buffer *problem);

void nvrtc_compile(const struct job_message *job, struct nvrtc_output *output);
void nvrtc_output_free(struct nvrtc_output *output);
