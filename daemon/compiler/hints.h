/* The cure for a compile error, told from its wording. docs/troubleshooting.md lists the cases. */
#pragma once

#include "daemon/compiler/tool_log.h"
#include "proto/worker.h"

/* Appends "; " and the cure for the log's first error, or nothing if none is known. */
void hints_append(const struct job_message *job, struct span log, struct buffer *out);

/* Whether any of the log's errors may come of int64_t being long long. */
bool hints_suspect_int64(const struct job_message *job, struct span log);
