/*
 * The outputs of a program run, as its entry has them: "output-0" and so on for the files, in the
 * order of struct command, then "stdout" and "stderr". The last two and the dependency file have
 * placeholders for paths, and get the asker's own paths on a hit.
 */
#pragma once

#include "client/runs/launcher/pins.h"
#include "client/runs/launcher/watched_run.h"

/* Appends a clause if an output exists, and is something that a hit could not write as the real
 * program would, such as /dev/stdout. */
void outputs_check_paths(const struct command *command, struct buffer *refusal);

/* Appends the outputs of a run that has succeeded, and scans them for `pins`. */
void outputs_capture(const struct watched_run *run, struct pins *pins, struct buffer *outputs);

/* Writes the files, each whole or not at all, and then prints. False if a file cannot be written:
 * the real program should then run, and say why in its own words. */
bool outputs_restore(const struct places *places, struct span outputs);
