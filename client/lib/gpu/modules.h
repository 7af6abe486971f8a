/* The table of modules that a kcache_gpu has used, and loading them into the executor. */
#pragma once

#include "client/lib/gpu/gpu.h"

/* Finds or adds the module, and has the executor load it if need be. `needs_own_instance` rules out
 * sharing the module's variables with other clients. May unlock. */
kcache_error *gpu_module_get(struct gpu_call *call, const kcache_module *module,
                             bool needs_own_instance, struct gpu_module **out);

/* As module_find_kernel, but fast for a name that has been looked up before. */
kcache_error *gpu_module_find_kernel(struct gpu_module *loaded, const char *name, size_t *index);
void gpu_modules_free(kcache_gpu *gpu);
