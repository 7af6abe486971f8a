/* The drop-in's only output: one warning, and counts for `kcache run --summary`. */
#pragma once

#include "proto/dropin.h"

/* Prints the process's first warning only. A child inherits the fact that it was printed. */
void report_warning(const char *cause);

void report_counts(struct compile_counts counts);
