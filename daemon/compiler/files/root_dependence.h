/*
 * A root is a fake name, ROOT_PREFIX and a digit, that a job with COMPILE_ROOTED has in place of a
 * folder of the client's, so that copies of a project share results. This file tells whether the
 * result could depend on how the roots are spelled, and returns true when in doubt.
 *
 * A root may show in line tables, in the text of an assert and in the names of internal symbols,
 * but must reach nothing else. Code can hash or measure its own __FILE__ and leave no trace in the
 * output. So files beneath a root are searched for __FILE__ and for macros that lead to it, and all
 * files for the built-ins that give another file's path. NVIDIA's own headers are trusted to pass
 * their paths on whole, where the output shows them.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Call the first before the compile and the second as each header arrives, to give up early. They
 * can miss a macro that is defined after the header that uses the macro. */
bool root_dependence_in_request(const struct job_message *job);
bool root_dependence_in_header(struct span path, struct span text);

/* This is the full check, of all that the compile has read and made. */
bool root_dependence_in_job(const struct job_message *job, const struct job_output *output);
