/* Links, with errors that can be trusted: nvJitLink's own result cannot be. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Does a job that has link inputs. */
void link_job_run(const struct job_message *job, struct product *product);

/* Links one compile's relocatable output by itself, into the cubin and log of `linked`. */
void link_own_output(const struct job_message *job, const struct product *unit,
                     struct product *linked);
