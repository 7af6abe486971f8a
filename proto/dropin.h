/* What `kcache run` tells the drop-in through the environment, and what the drop-in reports. */
#pragma once

#include <stdint.h>

#define DROPIN_LIBRARY "libkcache-dropin.so"

/* Release 0.3 put this library in LD_AUDIT. It is installed so that those settings still work. */
#define AUDIT_LIBRARY "libkcache-audit.so"

#define QUIET_VARIABLE "KCACHE_QUIET"
#define EXACT_PATHS_VARIABLE "KCACHE_EXACT_PATHS"

/* Names the file to which the drop-in appends compile_counts, for `kcache run` to add up. */
#define TALLY_VARIABLE "KCACHE_TALLY"

struct compile_counts {
    uint64_t compiles, hits, saved_us;
    uint64_t bypassed, bypassed_us; /* compiles that were left to the real library */
};
