/* Finds the #include that brought host code into a compile, and says what to include instead. */
#pragma once

#include "daemon/compiler/tool_log.h"
#include "proto/worker.h"

/* If the error comes of a header for the host, appends a clause that names that header and the
 * cure, and returns true. */
bool host_headers_blame(const struct job_message *job, const struct logged_error *error,
                        struct buffer *out);
