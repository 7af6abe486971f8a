/* All that the drop-in ever says: one warning, and counts for `kcache run --summary`. */
#pragma once

#include "proto/dropin.h"

/* Only the first of a process and its forks is printed. */
void report_warning(const char *cause);

void report_tally(struct tally tally);
