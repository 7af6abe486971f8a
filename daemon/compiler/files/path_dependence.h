/*
 * Tells whether a compile may depend on the toolkit's path in a way that leaves no path to find in
 * the output. The cache entry of such a compile must not be used with a toolkit at another path.
 * Both functions read the headers that NVRTC opened, and return true when in doubt.
 */
#pragma once

#include "proto/worker.h"

/* Whether the client's code could include a header by the full path of an include folder. */
bool path_dependence_may_be_named(const struct job_message *job);

/* Whether a toolkit's header could compute with its own path, as by sizeof(__FILE__) or a hash.
 * Headers that came in a PCH are not read; see pch_is_tied_to_toolkit_path. */
bool path_dependence_may_be_computed_with(const struct job_message *job);
