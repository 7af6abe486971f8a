/* Which architecture a request is compiled for. */
#pragma once

#include "proto/wire.h"

enum { ARCH_NAME_BYTES = 32 };

/*
 * Settles the arch from what was asked for (which may be empty), the daemon's GPU (90 for sm_90, 0
 * for none) and the list of numbers that NVRTC supports. False, with a sentence, if there is none.
 */
bool arch_choose(struct span asked, unsigned gpu_arch, struct span supported,
                 char arch[ARCH_NAME_BYTES], struct buffer *problem);
