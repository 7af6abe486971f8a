/*
 * A mishap is something that happened to a compile only because it ran in a worker: the sandbox
 * refused it something, or a resource ran out. NVRTC reports most of them as an ordinary compile
 * error, or carries on without. Either way the result is not what NVRTC alone would give, so the
 * daemon must not store it.
 */
#pragma once

#include "daemon/compiler/job_output.h"

/* Any thread may call this. The first sentence is kept, and must be a literal. */
void mishap_note(enum failure failure, const char *sentence);

/* Before a compile: forgets what has happened so far. */
void mishap_reset(void);

/* After the compile: replaces the product's verdict if there was a mishap. The result of a raw
 * request stands in for NVRTC's own, so there it also counts that NVRTC printed something. */
void mishap_judge(struct product *product, bool is_raw);
