/* One compile, through the daemon. */
#pragma once

#include "client/dropin/nvrtc/program.h"

/* True, with the program's module and log set, if it compiled. In every other case, a fault in the
 * source included, the real library must be asked. */
bool serve(struct program *program);
