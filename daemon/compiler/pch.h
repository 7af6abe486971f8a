/*
 * Makes a precompiled header, or compiles with one so that the result is a plain compile's.
 *
 * With a PCH, NVRTC opens none of its headers, repeats none of their warnings, and forgets which of
 * them are one file to #pragma once. So the memfd has notes after the image, with all that the
 * maker read and was told. Where those cannot make up for the difference, the result is thrown
 * away.
 */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Between files_begin and files_end. Leaves `sizes->size` 0 if none could be made. */
void pch_make(const struct job_message *job, int fd, struct pch_message *sizes);

/* The next pch_compile is to use this one. */
void pch_accept(int fd, struct pch_message sizes);

/* nvrtc_compile, with the accepted PCH the first time. */
void pch_compile(const struct job_message *job, struct product *product);

/* Whether that had to be done again without. */
bool pch_was_rejected(void);

/* What path_dependence_may_be_computed_with said of the PCH that was used, if one was. */
bool pch_is_tied_to_toolkit_path(void);
