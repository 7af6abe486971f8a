#pragma once

#include "client/lib/client.h"

/*
 * Compiles `count` requests that lie `stride` bytes apart. Sets, for each, one of modules[i] and
 * errors[i]; both arrays start out NULL.
 */
void batch_run(kcache_client *client, const char *requests, size_t stride, size_t count,
               kcache_module **modules, kcache_error **errors);
