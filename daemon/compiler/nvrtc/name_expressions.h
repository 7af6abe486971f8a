/*
 * The kernels and variables that a request names. NVRTC instantiates a template only if it is given
 * a "name expression", such as blur<float>, and then reports the expression's "lowered name", which
 * is its symbol. A request may also give a name as a signature or as a mangled symbol.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Lists the expressions that NVRTC must be given for the job's names. */
void name_expressions_list(const struct job_message *job, struct buffer *expressions);

/* One bad expression fails a whole compile. This removes the expressions that the log blames, and
 * returns false if the compile failed for another reason. */
bool name_expressions_drop_refused(struct buffer *expressions, struct span log);

/* Finds each of the job's names among the output's symbols and adds it to the lowered names, or
 * fails the job. `refusal_log` has the logs of any compiles that refused expressions. */
bool name_expressions_resolve(const struct job_message *job, struct job_output *output,
                              struct span refusal_log);
