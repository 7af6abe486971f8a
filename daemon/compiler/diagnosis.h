#pragma once

#include "daemon/compiler/nvrtc.h"

/* Rewrites a failed compile's `problem` as the sentence that helps most. */
void diagnose(struct nvrtc_output *output, const char *unreadable_path);
