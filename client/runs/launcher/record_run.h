/* Makes the entry of a program run that has succeeded. */
#pragma once

#include "client/runs/launcher/places.h"
#include "client/runs/launcher/watched_run.h"

struct recorded_run {
    struct buffer outputs, paths, files; /* as in a lease_result */
    struct buffer refusal;               /* a clause that says why there is no entry, or nothing */
};

/* The run's temporary folder must still exist. */
void record_run(const struct watched_run *run, const struct places *places, struct lease *lease,
                struct recorded_run *out);
void recorded_run_free(struct recorded_run *recorded);
