/* The daemon's limit on open files. Each client, compile and large entry in memory takes one. */
#pragma once

#include "util/buffer.h"

/* Raises the limit to the hard limit. False, with a sentence in `problem`, if that is too low. */
bool descriptors_raise_limit(struct buffer *problem);

/* Appends advice to the sentence in `problem`, if the errno means that descriptors ran out. */
void advise_on_descriptors(struct buffer *problem, int error);
