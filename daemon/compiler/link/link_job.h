/*
 * A link job links compiled code into a cubin. Each input is a file of the client's, or a "unit":
 * the module from an earlier source job. nvJitLink may report success after it has dropped a kernel
 * or left a symbol undefined, so both the inputs and the result are checked here.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Fills in `output`, which must be empty. */
void link_job_run(const struct job_message *job, struct job_output *output);

/* Links the relocatable output of a source job by itself, into the cubin and log of `linked`. */
void link_job_run_on_output(const struct job_message *job, struct job_output *unit,
                            struct job_output *linked);
