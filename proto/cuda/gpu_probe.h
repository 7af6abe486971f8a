/* Asks kcached-probe about the driver, so as never to load that into this process. */
#pragma once

#include "util/buffer.h"

/* Has it print the newest CUDA that the driver supports, as 1000 * major + 10 * minor, and no GPUs.
 */
#define PROBE_VERSION_FLAG "--driver-version"

/*
 * Fills `output` with a line for each GPU if true, and with the reason if false. Without a driver
 * there is no line. `flag` may be NULL.
 */
bool probe_run(const char *flag, struct buffer *output);
