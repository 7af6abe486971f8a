#pragma once

#include "client/dropin/jitlink/linker.h"

/*
 * Gets a loaded step, which the linker's history already ends with, from the cache or else performs
 * it, once, whatever the daemon does. Returns its result. A step that was served moves into the
 * linker. After a step that could not be stored, the linker is no longer cacheable.
 */
int serve_step(struct linker *linker, struct step *step);

/* Performs a step without the cache, and returns its result. */
int perform_step(struct linker *linker, const struct step *step);
