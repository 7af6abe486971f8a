/*
 * Whether the result of a job with COMPILE_ROOTED could depend on how its roots are spelled.
 *
 * Such a job is compiled under made-up folder names. They may show in line tables, in the text of
 * an assert and in the names of internal symbols, but must reach nothing else. Code gets at its own
 * path through __FILE__, and can then hash or measure it so that no trace is left in the output. So
 * the texts are searched: for __FILE__, or a macro that leads to it, in a file beneath a root, and
 * for the built-ins that give another file's path in any file. The answer is yes when in doubt.
 *
 * NVIDIA's own headers are trusted to pass their paths on whole, where the output shows them.
 */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Before the compile, and then for each header as it arrives, so that most such compiles are given
 * up early. These can miss a macro that is defined after the header that uses it. */
bool root_dependence_in_request(const struct job_message *job);
bool root_dependence_in_header(struct span path, struct span text);

/* After the compile, with all that it has read and made. */
bool root_dependence_in_job(const struct job_message *job, const struct product *product);
