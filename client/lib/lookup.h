/* Finds kernels and variables by the names that people give them, before the driver is asked. */
#pragma once

#include "client/lib/module.h"

kcache_error *lookup_kernel(const kcache_module *module, const char *name, size_t *index);
kcache_error *lookup_global(const kcache_module *module, const char *name, const char **symbol);
