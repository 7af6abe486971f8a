#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Compiles a job's source, with every convenience unless it is raw. files_begin comes first. */
void source_job_run(const struct job_message *job, struct product *product);
