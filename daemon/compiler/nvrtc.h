/* NVRTC, opened at run time so that one build serves CUDA 12 and 13. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

struct nvrtc_info {
    char version[16];
    struct buffer build_id;
    struct buffer archs; /* list of strings */
    bool has_pch;
};

/* Loads the library and its built-ins: those beside it, unless chosen. NULL, with a sentence in
 * `problem`, on failure. */
struct nvrtc_info *nvrtc_load(const char *library_path, const char *chosen_builtins,
                              struct buffer *problem);

/* Before a compile that makes or uses a precompiled header. */
void nvrtc_prepare_pch(void);

/* One call of nvrtcCompileProgram, into an empty product. FAILURE_COMPILE means that NVRTC rejects
 * the source or the options, and would do so outside a worker too. */
void nvrtc_compile(const struct job_message *job, struct product *output);
