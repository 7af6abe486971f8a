#include "client/lib/gpu/modules.h"

#include "client/lib/gpu/migration.h"

struct known_name {
    struct map_node node;
    size_t index;
    char text[];
};

kcache_error *gpu_module_find_kernel(struct gpu_module *loaded, const char *name, size_t *index) {
    struct span key = span_text(name);
    struct map_node *node = map_find(&loaded->names, key);
    if (node) {
        *index = CONTAINER_OF(node, struct known_name, node)->index;
        return NULL;
    }
    kcache_error *error = module_find_kernel(loaded->module, name, index);
    struct known_name *known = error ? NULL : malloc(sizeof *known + key.size);
    if (known) {
        known->index = *index;
        memcpy(known->text, name, key.size);
        map_insert(&loaded->names, &known->node, span_of(known->text, key.size));
    }
    return error;
}

static void free_module(kcache_gpu *gpu, struct gpu_module *loaded) {
    map_clear(&loaded->names, map_node_free);
    gpu->modules[loaded->slot] = gpu->latest_module = NULL;
    kcache_module_free(loaded->module);
    free(loaded);
}

void gpu_modules_free(kcache_gpu *gpu) {
    for_each_loaded (loaded, gpu)
        free_module(gpu, loaded);
}

/* Two handles for the same module share an entry, and so its variables. The entry adopts the newer
 * handle, so that the next search succeeds by comparing pointers. */
static struct gpu_module *find(kcache_gpu *gpu, const kcache_module *module) {
    if (gpu->latest_module && gpu->latest_module->module == module)
        return gpu->latest_module;
    for_each_loaded (loaded, gpu) {
        if (loaded->module == module)
            return loaded;
    }
    for_each_loaded (loaded, gpu) {
        if (module_is_same(loaded->module, module)) {
            kcache_module_free(loaded->module);
            loaded->module = module_ref(module);
            return loaded;
        }
    }
    return NULL;
}

static void unload(struct gpu_call *call, struct gpu_module *loaded) {
    gpu_notify(call, GPU_REQUEST(LAUNCH_UNLOAD, -1, false, .slot = loaded->slot));
    free_module(call->gpu, loaded);
}

/* Waits for queued launches, then unloads the least recently used module that has no state. */
static kcache_error *evict_one(struct gpu_call *call) {
    uint64_t finished_up_to = call->gpu->module_clock;
    struct gpu_module *oldest = NULL;
    kcache_error *error = gpu_call_wait_all(call);
    if (error)
        return error;
    for_each_loaded (loaded, call->gpu) {
        if (!loaded->has_state && (!oldest || loaded->last_use < oldest->last_use))
            oldest = loaded;
    }
    if (!oldest)
        return error_new(KCACHE_ERROR_LIMIT,
                         "a kcache_gpu is limited to %d modules with variables; drop some with "
                         "kcache_gpu_unload",
                         LIMIT_LOADED_MODULES);
    if (oldest->last_use <= finished_up_to)
        unload(call, oldest);
    return NULL;
}

/* Adds the module to the table or, if the table is full, makes room for the next attempt. */
static kcache_error *add(struct gpu_call *call, const kcache_module *module) {
    kcache_gpu *gpu = call->gpu;
    uint32_t slot = 0;
    kcache_error *error = module_check_loadable(module);
    if (error)
        return error;
    while (slot < LIMIT_LOADED_MODULES && gpu->modules[slot])
        slot++;
    if (slot == LIMIT_LOADED_MODULES)
        return evict_one(call);
    struct gpu_module *loaded =
        calloc(1, sizeof *loaded + module->kernel_count * sizeof *loaded->bounds);
    if (!loaded)
        return error_no_memory();
    const struct module_body *body = &module->body;
    bool has_variables = body->globals.size + body->image.size > 0;
    *loaded = (struct gpu_module){
        .module = module_ref(module),
        .slot = slot,
        .is_mutable = body->mutability ? body->mutability != MODULE_IS_FIXED : has_variables,
        .uses_heap = image_uses_heap(module_image(module))};
    gpu->modules[slot] = loaded;
    gpu->module_slots_used += slot == gpu->module_slots_used;
    return NULL;
}

kcache_error *gpu_module_get(struct gpu_call *call, const kcache_module *module,
                             bool needs_own_instance, struct gpu_module **out) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = NULL;
    while (!error) {
        struct gpu_module *loaded = find(gpu, module);
        if (loaded && loaded->is_in_executor && !(needs_own_instance && loaded->is_shared)) {
            loaded->last_use = ++gpu->module_clock;
            *out = gpu->latest_module = loaded;
            return NULL;
        }
        error =
            loaded ? gpu_send_module(call, loaded, needs_own_instance, gpu_rpc) : add(call, module);
        migration_should_retry(call, &error);
    }
    return error;
}

kcache_code kcache_gpu_load(kcache_gpu *gpu, const kcache_module *module) {
    struct gpu_call call;
    struct gpu_module *loaded = NULL;
    if (!module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_gpu_load got a NULL module");
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_PLAIN);
    return gpu_call_end(&call, error ? error : gpu_module_get(&call, module, false, &loaded));
}

kcache_code kcache_gpu_unload(kcache_gpu *gpu, const kcache_module *module) {
    struct gpu_call call;
    if (!module)
        return KCACHE_OK;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    if (!error)
        error = gpu_call_wait_all(&call);
    struct gpu_module *loaded = error ? NULL : find(gpu, module);
    if (loaded)
        unload(&call, loaded);
    return gpu_call_end(&call, error);
}
