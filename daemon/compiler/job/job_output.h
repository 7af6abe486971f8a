/*
 * What every kind of job shares: the output that it builds up, and the way that it fails.
 *
 * A function that can fail a job takes the job's output, records the failure there with
 * job_output_fail, and returns false. Logs and failure messages are stored and compared, so a
 * change to their wording needs a new COMPILER_REVISION.
 */
#pragma once

#include "daemon/compiler/symbols/symbols.h"
#include "proto/worker.h"

/* A raw job must get exactly what NVRTC alone would give, as the drop-in needs. Its texts are not
 * cleaned, it is never compiled again with other options, and kcache does not edit its log. */
static inline bool job_is_raw(const struct job_message *job) {
    return job->flags & COMPILE_RAW;
}

/* A zeroed job_output is empty. */
struct job_output {
    enum failure failure;
    int nvrtc_result;      /* of the last compile */
    struct buffer problem; /* a sentence for the user, if there is a failure */

    /* struct module_body describes these. */
    struct buffer arch, log, cubin, ptx, ltoir, tile_ir, image;
    struct buffer options, lowered_names, headers, non_kernels;
    struct symbols symbols;
    bool is_stateless, is_movable;
};

/* Leaves the output empty, and ready for another compile. */
void job_output_free(struct job_output *output);

/* The body points into the output, and is valid until the output changes. */
struct module_body job_output_body(struct job_output *output);

/* Replaces any earlier failure, whose message may be among the arguments. Returns false. */
bool job_output_fail(struct job_output *output, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);

/* Adds a line to the log. `format` starts with NOTE_PREFIX or WARNING_PREFIX. */
void job_output_log(struct job_output *output, const char *format, ...) PRINTF_LIKE(2);

/* Fills in `symbols` from the image, the cubin or else the PTX. A malformed cubin fails the job. */
bool job_output_read_symbols(struct job_output *output);
