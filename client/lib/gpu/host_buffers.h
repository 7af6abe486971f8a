/* Host buffers: memory of this process that the GPU copies to and from without staging. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* If the command's bytes at `data` lie in one host buffer, fills in its host slot and offset. */
bool host_buffers_locate(const kcache_gpu *gpu, const void *data, struct memory_command *command);
void host_buffers_free(kcache_gpu *gpu);
