/* Checks at start-up that this release of NVRTC works with the virtual files and the sandbox. */
#pragma once

#include "daemon/compiler/nvrtc/nvrtc.h"

/* Compiles a small kernel whose headers exist nowhere on disk. Success proves that this NVRTC
 * reaches files only in ways that virtual_files.c sees, and leaves NVRTC warm for every fork. */
bool self_test(const struct nvrtc_info *info, struct buffer *problem);

/* Makes a PCH in one sandboxed fork and uses it in another, as jobs do. Call this after self_test
 * and before any worker is forked; it calls pch_memory_reserve itself. If workers should get no
 * PCHs, it returns false, with the cause and what to do in `problem`. */
bool self_test_pch(const struct nvrtc_info *info, struct buffer *problem);
