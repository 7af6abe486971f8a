/*
 * Calls NVRTC, which is opened at run time so that one build of kcache serves CUDA 12 and 13.
 *
 * A compile creates a program from the job, runs nvrtcCompileProgram, and copies out every output
 * and lowered name. NVRTC's built-ins are a second library, which NVRTC would open during its first
 * compile. The sandbox forbids that, so both are loaded before any worker is forked. Retries, hints
 * and linking are not done here, but in source/source_job.c.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

struct nvrtc_info {
    char version[16];
    struct buffer build_id;
    struct buffer archs; /* list of strings */
    bool has_pch;
};

/* Loads NVRTC and its built-ins library, which lies beside NVRTC if `chosen_builtins` is NULL. The
 * result lasts as long as the process. On failure this returns NULL, with a sentence in
 * `problem`. */
struct nvrtc_info *nvrtc_load(const char *library_path, const char *chosen_builtins,
                              struct buffer *problem);

/* Call this before a compile that makes or uses a precompiled header. */
void nvrtc_prepare_pch(void);

/* Calls nvrtcCompileProgram once, and fills in `output`, which must be empty. FAILURE_COMPILE means
 * that NVRTC rejects the source or the options, and would do so outside a worker too. */
void nvrtc_compile(const struct job_message *job, struct job_output *output);
