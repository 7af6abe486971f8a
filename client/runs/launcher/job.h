/* The key of a program run: its command line without its places, and the bytes of its inputs. */
#pragma once

#include "client/runs/launcher/places.h"
#include "proto/lease.h"

struct run_job {
    struct caller_job message; /* points into the buffers */
    struct buffer name, key, arguments, inputs;
};

/* Returns false, with a clause in `problem`, if an input cannot be read. Free `job` in any case. */
bool run_job_make(struct run_job *job, const struct places *places, struct buffer *problem);
void run_job_free(struct run_job *job);
