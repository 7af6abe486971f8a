#pragma once

#include "daemon/compiler/nvrtc.h"

/*
 * Compiles a small kernel whose headers exist nowhere on disk. Success proves that this NVRTC
 * reaches files only in ways that files.c sees, and leaves it warm for every fork.
 */
bool self_test(const struct nvrtc_info *info, struct buffer *problem);
