/* What `kcache run` tells the drop-in through the environment, and what the drop-in reports back.
 */
#pragma once

#include <stdint.h>

#define DROPIN_LIBRARY "libkcache-dropin.so"

/* Release 0.3 put this library in LD_AUDIT. It is installed so that those settings still work. */
#define AUDIT_LIBRARY "libkcache-audit.so"

#define QUIET_VARIABLE "KCACHE_QUIET"
#define EXACT_PATHS_VARIABLE "KCACHE_EXACT_PATHS"

/* Names a file, to which the drop-in appends a struct tally for each compile. */
#define TALLY_VARIABLE "KCACHE_TALLY"

struct tally {
    uint64_t compiles, hits, saved_us;
    uint64_t bypassed, bypassed_us; /* compiles that were left to the real library */
};
