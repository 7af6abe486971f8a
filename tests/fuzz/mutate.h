/* Random edits that follow from a seed, and so are the same on every run. */
#pragma once

#include "util/buffer.h"

/* Makes a few, some with pieces of `donor`. The result has at most MOST_INPUT_BYTES. */
void mutate(struct buffer *input, struct span donor, uint64_t *seed);
