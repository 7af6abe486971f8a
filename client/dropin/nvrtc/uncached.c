#include "client/dropin/nvrtc/uncached.h"

#include "client/dropin/report.h"
#include "util/io.h"

static _Thread_local uint64_t started_us;

void uncached_compile_begin(void) {
    report_tally((struct tally){.bypassed = 1});
    started_us = monotonic_us();
}

void uncached_compile_end(void) {
    if (started_us != 0)
        report_tally((struct tally){.bypassed_us = monotonic_us() - started_us});
    started_us = 0;
}
