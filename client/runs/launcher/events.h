/* Turns the watch log of a run into observations, or finds in it why the run cannot be stored. */
#pragma once

#include "client/runs/launcher/pins.h"
#include "client/runs/launcher/watched_run.h"

/* Adds to the manifest of `pins`. Returns whether a preprocessor has read a file that may move. */
bool events_read(const struct watched_run *run, struct pins *pins);
