/* A source job compiles CUDA source with NVRTC. */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Fills in `output`, which must be empty. Call virtual_files_begin first. */
void source_job_run(const struct job_message *job, struct job_output *output);
