/* One compile, through the daemon. */
#pragma once

#include "client/dropin/nvrtc/program.h"

/* True, with the program's result, module and log set, if the daemon gave a module or a compile
 * error. In every other case the real library must be asked. */
bool serve(struct program *program);
