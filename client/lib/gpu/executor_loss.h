/* What it means for a gpu that its executor has gone. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Calls loss_record if the executor has said that it is gone or, with `probes`, has hung up. */
void loss_notice(kcache_gpu *gpu, bool probes);

/*
 * Detaches. If work or variables are lost, drops all that is queued and leaves an error to report.
 * With `suspects_request`, a silent death counts as a loss in any case.
 */
void loss_record(kcache_gpu *gpu, bool suspects_request);
