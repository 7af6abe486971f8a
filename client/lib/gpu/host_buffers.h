/* Host buffers: memory of this process's that the executor has pinned, for copies with no stop. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Fills in the command's host slot and offset, if its bytes at `data` lie in one host buffer. */
bool hosts_locate(const kcache_gpu *gpu, const void *data, struct memory_command *command);

kcache_error *hosts_restore(struct call *call);
void hosts_free(kcache_gpu *gpu);
