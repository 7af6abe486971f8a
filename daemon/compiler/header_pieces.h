/* Puts together the in-memory headers of a job that has COMPILE_IN_PIECES. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "daemon/compiler/virtual_files.h"

/* Appends the list of named_text that the job stands for. False, with a failure in `product`, if a
 * piece is missing or a text cannot be compiled. */
bool header_pieces_fetch(const struct job_message *job, file_source source, struct buffer *headers,
                         struct product *product);
