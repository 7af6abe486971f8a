/* Notes on a compile that succeeded, where the result may not be what its author expects. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

void cautions_add(const struct job_message *job, struct product *product);
