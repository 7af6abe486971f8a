/*
 * Whether a compile may depend on where the toolkit lies, in a way that leaves no path to find in
 * its output. Such an entry must not move to a toolkit elsewhere. Both calls read the files that
 * were opened, and say yes when in doubt.
 */
#pragma once

#include "proto/worker.h"

/* The client's text could include by an include folder's full path. */
bool path_dependence_may_be_named(const struct job_message *job);

/* A header of the toolkit could compute with its own path, as by sizeof(__FILE__) or a hash. This
 * leaves out the headers that came in a PCH. */
bool path_dependence_may_be_computed_with(const struct job_message *job);
