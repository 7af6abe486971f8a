/* Notes and warnings for a job that succeeded, but may not give what its author expects. */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Logs where the source means something else than under nvcc, or than for a related arch. */
void warnings_about_source(const struct job_message *job, struct job_output *output);

/* Logs that the cubin or PTX lacks kernels. Code that `is_for_linking` need not have any. */
void warnings_about_kernels(struct job_output *output, bool is_for_linking);
