/* Suggests a fix for a compile error from its wording. docs/troubleshooting.md lists the cases. */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* After a compile error, replaces the output's `problem` with the first error and a hint. Unless
 * the job is raw, this also shortens a log whose errors come from including a host header. */
void hints_explain_error(const struct job_message *job, struct job_output *output);
