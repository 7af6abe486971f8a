/* Runs kcached-probe, so that this process learns about the GPUs without loading the driver. */
#pragma once

#include "util/buffer.h"

/* Makes the probe print only the driver's CUDA version, as 1000 * major + 10 * minor. */
#define PROBE_VERSION_FLAG "--driver-version"

/* On success, `output` has a line for each GPU, or none if there is no driver. On failure it has
 * the reason. `flag` may be NULL. */
bool probe_run(const char *flag, struct buffer *output);
