/* Finds the #include that brought host code into a compile, and says what to include instead. */
#pragma once

#include "daemon/compiler/diagnostics/tool_log.h"
#include "proto/worker.h"

/* If a host header caused the error, appends a hint that names the header, and returns true. */
bool host_headers_blame(const struct job_message *job, const struct logged_error *error,
                        struct buffer *out);
