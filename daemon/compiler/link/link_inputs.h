/* Collects the inputs of a link, and refuses any that nvJitLink would crash on or silently drop. */
#pragma once

#include "daemon/compiler/job/job_output.h"
#include "daemon/compiler/link/jitlink.h"
#include "util/vector.h"

/* A zeroed struct is empty. It owns copies of the inputs, which only the worker's exit frees. */
struct link_inputs {
    VECTOR(struct link_input) list;
    struct symbols symbols; /* of all but the LTO-IR */
    bool has_ltoir;
    const char *empty_source; /* the name of the first source that has no bytes, or NULL */
};

/* Adds an input, or each member of an archive. A bad input fails the job. */
bool link_inputs_add(struct link_inputs *inputs, struct span name, struct span bytes,
                     struct span arch, struct job_output *output);

/* Fails the job if the log of a failed link shows that an input is for another arch. */
bool link_inputs_check_archs_in_log(const struct link_inputs *inputs, struct span log,
                                    struct span arch, struct job_output *output);
