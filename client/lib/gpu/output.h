/* What kernels have printed, on its way from the mailbox to the program. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Appends the mailbox's text from that position on. Returns the position after it. */
uint64_t output_read(const struct mailbox *mailbox, uint64_t from, struct buffer *out);

/* Empties the mailbox into `gpu->output`. */
void output_fetch(kcache_gpu *gpu);
