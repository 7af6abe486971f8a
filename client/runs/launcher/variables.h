/* Adds the variables that a run has read to the manifest of `pins`. */
#pragma once

#include "client/runs/launcher/pins.h"

void variables_add(struct pins *pins, struct span name);

/* A shell does not call getenv, so these go by its text: a word of its command line, or a script.
 */
void variables_add_expanded(struct pins *pins, struct span command);
void variables_add_for_script(struct pins *pins, struct span script);
