/* The executor's sandbox, needed because the driver parses images that anyone may have made. */
#pragma once

#include <stdbool.h>

/* Once this succeeds, no thread can open a file, start a program, make a socket, or signal or
 * inspect another process. The daemon opens the GPU's device files on the driver's behalf. */
bool executor_sandbox_enter(void);
