/* The modules that a gpu has used, each in a slot by which commands name it. */
#pragma once

#include "client/lib/gpu/gpu.h"
#include "client/lib/module.h"
#include "util/map.h"

struct loaded {
    kcache_module *module;
    uint32_t slot;
    bool is_in_executor;
    bool is_shared;
    bool is_mutable, uses_heap;
    bool has_state; /* its variables may differ from their initial values */
    uint64_t last_use;
    struct map names;              /* of the kernels that were asked for, as they were spelled */
    struct bounds_record bounds[]; /* one for each kernel */
};

/* Has the executor load the module, unless it has. Waits, if running kernels prevent that. */
kcache_error *loaded_get(struct call *call, const kcache_module *module, bool needs_own_instance,
                         struct loaded **out);

/* As module_find_kernel, but quick for a name that it has seen. */
kcache_error *loaded_find_kernel(struct loaded *loaded, const char *name, size_t *index);

const char *loaded_kernel_name(const kcache_gpu *gpu, const struct launch_command *launch);
/* Whether the executor holds anything of this client's that another would not get. */
bool loaded_has_state(const kcache_gpu *gpu);

void loaded_forget_executor(kcache_gpu *gpu);
/* Loads those that unfinished commands name. */
kcache_error *loaded_restore(struct call *call);
void loaded_free_all(kcache_gpu *gpu);
