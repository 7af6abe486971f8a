/* The daemon's limit on open files. Each client, compile and large entry in memory takes one. */
#pragma once

#include "util/buffer.h"

/* To the hard limit. False, with a sentence in `problem`, if that is too low to work with. */
bool descriptors_raise_limit(struct buffer *problem);

/* Ends a sentence about a failure with its cure, if `error` means that descriptors ran out. */
void advise_on_descriptors(struct buffer *problem, int error);
