#include "client/lib/gpu/modules.h"

#include <stdlib.h>

#include "client/lib/gpu/migration.h"
#include "client/lib/gpu/queue.h"
#include "client/lib/gpu/rpc.h"

struct known_name {
    struct map_node node;
    size_t index;
    char text[];
};

kcache_error *loaded_find_kernel(struct loaded *loaded, const char *name, size_t *index) {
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

static void loaded_free(kcache_gpu *gpu, struct loaded *loaded) {
    map_clear(&loaded->names, map_node_free);
    gpu->modules[loaded->slot] = gpu->latest_module = NULL;
    kcache_module_free(loaded->module);
    free(loaded);
}

#define for_each_loaded(loaded, gpu)                                                               \
    for (size_t slot = 0; slot < (gpu)->module_slots_used; slot++)                                 \
        for (struct loaded * (loaded) = (gpu)->modules[slot]; (loaded); (loaded) = NULL)

void loaded_free_all(kcache_gpu *gpu) {
    for_each_loaded (loaded, gpu)
        loaded_free(gpu, loaded);
}

void loaded_forget_executor(kcache_gpu *gpu) {
    gpu->has_heap = false;
    for_each_loaded (loaded, gpu)
        loaded->is_in_executor = loaded->has_state = false;
}

bool loaded_has_state(const kcache_gpu *gpu) {
    for_each_loaded (loaded, gpu) {
        if (loaded->has_state)
            return true;
    }
    return gpu->has_heap;
}

static struct loaded *loaded_of(const kcache_gpu *gpu, const struct launch_command *launch) {
    return launch->module < LIMIT_LOADED_MODULES ? gpu->modules[launch->module] : NULL;
}

const char *loaded_kernel_name(const kcache_gpu *gpu, const struct launch_command *launch) {
    const struct loaded *loaded = loaded_of(gpu, launch);
    const kcache_kernel *kernel =
        loaded ? kcache_module_kernel(loaded->module, launch->kernel) : NULL;
    return kernel ? kernel->name : "an unknown kernel";
}

/* Two handles for one module share its variables. The latest is kept, to be found at a glance. */
static struct loaded *find(kcache_gpu *gpu, const kcache_module *module) {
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

static void unload(struct call *call, struct loaded *loaded) {
    tell(call, QUESTION(LAUNCH_UNLOAD, false, .slot = loaded->slot));
    loaded_free(call->gpu, loaded);
}

/* Waits, as queued launches may name the module. */
static kcache_error *evict_one(struct call *call) {
    uint64_t finished_up_to = call->gpu->module_clock;
    struct loaded *oldest = NULL;
    kcache_error *error = queues_wait(call);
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

/* Adds the module, or else makes room for it. */
static kcache_error *add(struct call *call, const kcache_module *module) {
    kcache_gpu *gpu = call->gpu;
    uint32_t slot = 0;
    kcache_error *error = module_check_loadable(module);
    if (error)
        return error;
    while (slot < LIMIT_LOADED_MODULES && gpu->modules[slot])
        slot++;
    if (slot == LIMIT_LOADED_MODULES)
        return evict_one(call);
    struct loaded *loaded =
        calloc(1, sizeof *loaded + module->kernel_count * sizeof *loaded->bounds);
    if (!loaded)
        return error_no_memory();
    const struct module_body *body = &module->body;
    bool has_variables = body->globals.size + body->image.size > 0;
    *loaded = (struct loaded){.module = module_ref(module),
                              .slot = slot,
                              .is_mutable = body->mutability ? body->mutability != MODULE_IS_FIXED
                                                             : has_variables,
                              .uses_heap = image_uses_heap(module_image(module))};
    gpu->modules[slot] = loaded;
    gpu->module_slots_used += slot == gpu->module_slots_used;
    return NULL;
}

static uint64_t variable_bytes(const kcache_module *module) {
    uint64_t bytes = 0;
    struct global_record global;
    for (struct span rest = module->body.globals;
         wire_list_next_message(&rest, &global_schema, &global);)
        bytes += global.size;
    return bytes;
}

static kcache_error *send_module(struct call *call, struct loaded *loaded, bool needs_own_instance,
                                 bool is_restoring) {
    const kcache_module *module = loaded->module;
    struct answer answer;
    struct load_message load = {.slot = loaded->slot,
                                .kernels = module->body.kernels,
                                .is_shared = !loaded->is_mutable && !needs_own_instance,
                                .image = module_image(module),
                                .variable_bytes = variable_bytes(module)};

    struct question question = {LAUNCH_LOAD, &load_schema, &load, -1, false};
    kcache_error *error =
        is_restoring ? ask_once(call, question, &answer) : ask(call, question, &answer);
    for (size_t i = 0; !error && i < module->kernel_count; i++) {
        if (!wire_list_next_message(&answer.message.bounds, &bounds_schema, &loaded->bounds[i]))
            error = error_new(KCACHE_ERROR_PROTOCOL, "the executor sent a malformed reply");
    }
    if (!error) {
        loaded->is_in_executor = true;
        loaded->is_shared = load.is_shared;
    }
    return error;
}

kcache_error *loaded_restore(struct call *call) {
    kcache_error *error = NULL;
    struct launch_command launch;
    for (struct unfinished rest = {.gpu = call->gpu};
         !error && unfinished_next_launch(&rest, &launch);) {
        struct loaded *loaded = loaded_of(call->gpu, &launch);
        if (loaded && !loaded->is_in_executor)
            error = send_module(call, loaded, false, true);
    }
    return error;
}

kcache_error *loaded_get(struct call *call, const kcache_module *module, bool needs_own_instance,
                         struct loaded **out) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = NULL;
    while (!error) {
        struct loaded *loaded = find(gpu, module);
        if (loaded && loaded->is_in_executor && !(needs_own_instance && loaded->is_shared)) {
            loaded->last_use = ++gpu->module_clock;
            *out = gpu->latest_module = loaded;
            return NULL;
        }
        error = loaded ? send_module(call, loaded, needs_own_instance, false) : add(call, module);
        gets_past_kernels(call, &error);
    }
    return error;
}

kcache_code kcache_gpu_load(kcache_gpu *gpu, const kcache_module *module) {
    struct call call;
    struct loaded *loaded = NULL;
    if (!module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_gpu_load got a NULL module");
    kcache_error *error = call_begin(&call, gpu, CALL_PLAIN);
    return call_end(&call, error ? error : loaded_get(&call, module, false, &loaded));
}

kcache_code kcache_gpu_unload(kcache_gpu *gpu, const kcache_module *module) {
    struct call call;
    if (!module)
        return KCACHE_OK;
    kcache_error *error = call_begin(&call, gpu, CALL_QUIET);
    if (!error)
        error = queues_wait(&call);
    struct loaded *loaded = error ? NULL : find(gpu, module);
    if (loaded)
        unload(&call, loaded);
    return call_end(&call, error);
}
