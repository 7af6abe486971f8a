/*
 * Makes a precompiled header (PCH), or compiles with one so that the result equals a plain
 * compile's. A PCH is made from a "preamble": a program that has only the directives with which a
 * source starts, under a name that contains PCH_PROGRAM_MARK.
 *
 * With a PCH, NVRTC opens none of its headers, repeats none of their warnings, and forgets which of
 * them are one file to #pragma once. So the PCH's memfd has our "notes" after NVRTC's image, with
 * the preamble's files and log. Where the notes cannot make up for the difference, the result is
 * thrown away and the source is compiled without the PCH.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Writes a PCH into `fd`, which has room for `sizes->size` bytes. On failure that size becomes 0.
 * Call virtual_files_begin first. */
void pch_make(const struct job_message *job, int fd, struct pch_message *sizes);

/* Makes the next pch_compile use the PCH in `fd`, unless `fd` is -1. */
void pch_accept(int fd, struct pch_message sizes);

/* Acts as nvrtc_compile, but the first call after pch_accept tries that PCH. */
void pch_compile(const struct job_message *job, struct job_output *output);

/* Whether pch_compile had to compile again without the PCH. */
bool pch_was_rejected(void);

/* Whether a PCH was used for whose headers path_dependence_may_be_computed_with was true. */
bool pch_is_tied_to_toolkit_path(void);
