/*
 * The kinds of job that NVRTC and nvJitLink do. The canonical request of each is a job_message, and
 * the outputs are a module_body. Stored requests hold no field for the kind, so the functions below
 * tell it from the job's own fields. No other code in the daemon does that.
 */
#pragma once

#include "daemon/request/kind.h"

bool cuda_is_job(struct span request);
bool cuda_is_raw(struct span request);
bool cuda_is_link(struct span request);
bool cuda_is_lent(struct span request);
bool cuda_is_lent_link(struct span request);

extern const struct job_operations cuda_operations;
