/* Takes one step of a link through the daemon. */
#pragma once

#include "client/dropin/jitlink/linker.h"

/* Serves a loaded step, with which the linker's history already ends, or else performs it exactly
 * once, whatever the daemon does. Returns the step's result. The linker takes over a served step's
 * copies. After a step that could not be stored, the linker is no longer cacheable. */
int serve_step(struct linker *linker, struct step *step);
