/*
 * Interference is anything that happened to a compile only because it ran in a worker: the sandbox
 * refused a call, or a resource ran out. NVRTC reports most of these as an ordinary compile error,
 * or carries on. Either way the result is not what NVRTC alone would give, so the job gets a kind
 * of failure that the daemon does not store.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Any thread may call this. Only the first sentence is kept, and it must be a literal. */
void interference_note(enum failure failure, const char *sentence);

/* Call this before a compile. */
void interference_reset(void);

/* After a compile, turns a success or a compile error into another failure if there was
 * interference. Printing counts too, unless the job succeeded and is not raw. */
void interference_check(struct job_output *output, bool is_raw);
