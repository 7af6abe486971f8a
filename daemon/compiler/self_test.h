#pragma once

#include "daemon/compiler/nvrtc.h"

/*
 * Compiles a small kernel whose headers exist nowhere on disk. Success proves that this NVRTC
 * reaches files only in ways that files.c sees, and leaves it warm for every fork.
 */
bool self_test(const struct nvrtc_info *info, struct buffer *problem);

/*
 * Makes a precompiled header in one sandboxed fork and uses it in another, as jobs do. Call it
 * after self_test and before any worker is forked; it calls pch_memory_reserve itself. False, with
 * a sentence that gives the cause and the cure, if workers should be given no PCHs.
 */
bool self_test_pch(const struct nvrtc_info *info, struct buffer *problem);
