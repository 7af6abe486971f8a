/* Gets the result of a program's compile from the daemon. */
#pragma once

#include "client/dropin/nvrtc/program.h"

/* Returns true, with the program's result, outputs and log set, if the daemon gave a module or a
 * compile error. In every other case the real library must compile. */
bool serve_compile(struct program *program);
