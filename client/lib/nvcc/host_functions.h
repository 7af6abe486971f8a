/* Finds out whether NVRTC's errors lie in host code. */
#pragma once

#include "client/lib/base/error.h"

/* Whether a function without __global__ or __device__ covers the line, which counts from 1. Macros
 * are not expanded, so a function that has its annotation from a macro counts too. */
bool line_is_in_host_function(struct span text, size_t line);

/* Whether that holds for an error in the log: in `source`, whose name is `name`, or in a header. */
bool log_blames_host_function(struct span log, const kcache_request *request, struct span name,
                              struct span source);
