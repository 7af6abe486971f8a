/* Reads /etc/ld.so.cache, which changes with every library that is installed, and with the GPU
 * driver that is mounted into a container. Only the lines for a run's own libraries matter. */
#pragma once

#include "util/buffer.h"

#define LOADER_CACHE_PATH "/etc/ld.so.cache"

/* Appends the cache's entries for `names`, which has a slash before and after each name. A cache
 * in a format that is not known here is appended whole. */
void loader_cache_select(struct span cache, struct span names, struct buffer *out);
