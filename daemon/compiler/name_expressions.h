/* The kernels and variables that a request names. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Lists the name expressions that NVRTC is to be given for these names. */
void wanted_list_expressions(const struct job_message *job, struct buffer *expressions);

/*
 * One bad expression fails a whole compile. Takes those that the log blames out of the list, and
 * returns false if there are none.
 */
bool wanted_drop_refused(struct buffer *expressions, struct span log);

/*
 * Finds each name among the product's symbols and adds it to its lowered names, or fails the
 * product. `refusal_log` is that of a compile that refused some, or empty. Warns of a module that
 * has no kernel.
 */
bool wanted_resolve(const struct job_message *job, struct product *product,
                    struct span refusal_log);
