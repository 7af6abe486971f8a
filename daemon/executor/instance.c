#include "daemon/executor/instance.h"

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/gate.h"
#include "daemon/executor/shutdown.h"
#include "daemon/executor/streams.h"

enum { GATE_PATIENCE_US = 250 * 1000, MOST_UNUSED = 4096 };

/* The cache of shared instances, with the most recently released one last. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list shared = {&shared, &shared};
static uint64_t unused_bytes, unused_count;

/* A kernel that refers to printf and malloc, and returns at once when its argument is null. */
static const char primer_ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);\n"
    ".extern .func (.param .b64 block) malloc(.param .b64 size);\n"
    ".visible .entry primer(.param .u64 given) {\n"
    "  .reg .b64 %pointer, %block; .reg .pred %is_null;\n"
    "  .param .b64 first; .param .b64 second; .param .b64 block; .param .b32 count;\n"
    "  ld.param.u64 %pointer, [given]; setp.eq.u64 %is_null, %pointer, 0; @%is_null ret;\n"
    "  st.param.b64 [first], %pointer; call.uni (block), malloc, (first);\n"
    "  ld.param.b64 %block, [block]; st.param.b64 [first], %pointer;\n"
    "  st.param.b64 [second], %block; call.uni (count), vprintf, (first, second);\n"
    "  ret;\n"
    "}\n";

/* A context's first launch that can print or allocate waits for all running kernels, so that launch
 * is made here, while the gate is closed. */
static void prime_device_library(void) {
    static void *module;
    void *function = NULL;
    uint64_t null = 0;
    if (module || cuda.cuModuleLoadDataEx(&module, primer_ptx, 0, NULL, NULL) != 0 ||
        cuda.cuModuleGetFunction(&function, module, "primer") != 0)
        return;
    struct launch_shape shape = {{1, 1, 1}, {1, 1, 1}, .stream = cuda.own_stream};
    driver_launch_packed(&shape, function, &null, sizeof null);
    cuda.cuStreamSynchronize(cuda.own_stream);
}

/* A launch that has to grow the stacks also waits for all running kernels, so they are grown here.
 * If there is no room, the launch reports that. */
static void grow_stacks(size_t bytes) {
    size_t present = 0;
    if (cuda.cuCtxGetLimit(&present, CONTEXT_STACK_BYTES) == 0 && bytes > present)
        cuda.cuCtxSetLimit(CONTEXT_STACK_BYTES, bytes);
}

static int attribute_of(const struct kernel *kernel, int which) {
    int value = 0;
    cuda.cuFuncGetAttribute(&value, which, kernel->function);
    return value;
}

/* The table of parameters comes from the client, so it is trusted only as far as the driver agrees,
 * if the driver can be asked. Offsets may rightly differ: the driver lays out the parameters of PTX
 * for this GPU, which may be newer than the one that the table was made for. */
static void find_layout(struct kernel *kernel, struct span params, bool is_ptx) {
    size_t offset = 0, size = 0, drivers_end = 0, tables_end = 0, count = 0;
    bool has_same_sizes = true, has_same_offsets = true;
    struct param_record param;
    for (struct span rest = params; wire_list_next_message(&rest, &param_schema, &param); count++) {
        has_same_sizes &= param.offset >= tables_end && param.offset <= MOST_ARGUMENT_BYTES;
        tables_end = param.offset + param.size;
        if (!cuda.cuFuncGetParamInfo) { /* only types aligned to 32 bytes or more can move */
            has_same_offsets &= !is_ptx || param.size % 32 != 0;
            continue;
        }
        has_same_sizes &= cuda.cuFuncGetParamInfo(kernel->function, count, &offset, &size) == 0 &&
                          size == param.size;
        has_same_offsets &= offset == param.offset;
    }
    for (size_t i = 0; cuda.cuFuncGetParamInfo &&
                       cuda.cuFuncGetParamInfo(kernel->function, i, &offset, &size) == 0;
         i++) {
        drivers_end = offset + size;
        has_same_sizes &= i < count;
    }
    kernel->args_size = has_same_sizes || !cuda.cuFuncGetParamInfo ? tables_end : drivers_end;
    if (has_same_sizes && !has_same_offsets)
        kernel->params = params;
}

/* What a module's image shows about all of its kernels. */
struct traits {
    bool is_ptx, prints, asserts, launches_kernels;
};

static bool add_kernel(struct instance *instance, const struct kernel_record *record,
                       struct traits traits, struct problem *problem) {
    struct kernel *kernel = &instance->kernels[instance->kernel_count++];
    *kernel =
        (struct kernel){record->name.data, .prints = traits.prints, .asserts = traits.asserts};
    if (!check_driver_result(
            cuda.cuModuleGetFunction(&kernel->function, instance->module, record->symbol.data),
            "find a kernel that the module's table lists", problem))
        return false;
    int most_shared = cuda.most_shared_bytes - attribute_of(kernel, FUNCTION_STATIC_SHARED_BYTES);
    cuda.cuFuncSetAttribute(kernel->function, FUNCTION_MOST_DYNAMIC_SHARED_BYTES, most_shared);
    if (cuda.arch >= FIRST_ARCH_WITH_CLUSTERS)
        cuda.cuFuncSetAttribute(kernel->function, FUNCTION_ALLOWS_LARGE_CLUSTERS, 1);
    grow_stacks((size_t)attribute_of(kernel, FUNCTION_LOCAL_BYTES));
    find_layout(kernel, record->params, traits.is_ptx);
    kernel->suits_graphs = !traits.launches_kernels && kernel->params.size == 0 &&
                           !attribute_of(kernel, FUNCTION_NEEDS_CLUSTER_SIZE) &&
                           !attribute_of(kernel, FUNCTION_CLUSTER_WIDTH);
    struct bounds_record bounds = {
        (uint64_t)attribute_of(kernel, FUNCTION_MOST_THREADS),
        (uint64_t)attribute_of(kernel, FUNCTION_MOST_DYNAMIC_SHARED_BYTES)};
    wire_list_add_message(&instance->bounds, &bounds_schema, &bounds);
    return true;
}

static bool load_image(struct span image, void **module, struct problem *problem) {
    char log[SENTENCE_BYTES / 2] = "";
    int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE};
    void *values[] = {log, (void *)(sizeof log - 1)}; // NOLINT(performance-no-int-to-ptr)
    int result = cuda.cuModuleLoadDataEx(module, image.data, COUNT_OF(options), options, values);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        return REFUSE(problem, FAILURE_DRIVER,
                      "the module is for another arch, and the GPU is sm_%d; request that arch",
                      cuda.arch);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return REFUSE(problem, FAILURE_DRIVER,
                      "the module is PTX from a newer CUDA than the driver knows; compile a cubin, "
                      "with the arch sm_%d, or upgrade the driver",
                      cuda.arch);
    if (check_driver_result(result, "load the module", problem))
        return true;
    size_t length = strlen(problem->text);
    struct span rest = span_text(log), first_line = span_cut(&rest, '\n');
    if (first_line.size > 0)
        snprintf(problem->text + length, SENTENCE_BYTES - length, ": %.*s",
                 SPAN_FORMAT(first_line));
    return false;
}

static void unload(void *resource) {
    struct instance *instance = resource;
    streams_forget_kernels();
    cuda.cuModuleUnload(instance->module);
    gauge->modules--;
    buffer_free(&instance->image);
    buffer_free(&instance->table);
    buffer_free(&instance->bounds);
    free(instance);
}

/* The gate must be closed. */
static struct instance *load_instance(const struct load_message *load, struct problem *problem) {
    void *module = NULL;
    if (!load_image(load->image, &module, problem))
        return NULL;
    struct instance *instance =
        must_alloc(sizeof *instance + wire_list_count(load->kernels) * sizeof(struct kernel));
    struct traits traits = {.is_ptx = !span_starts_with(load->image, span_text("\177ELF")),
                            .prints = span_contains(load->image, "vprintf"),
                            .asserts = span_contains(load->image, "__assertfail"),
                            .launches_kernels =
                                span_contains(load->image, "_cuda_device_runtime_")};
    *instance = (struct instance){.users = 1,
                                  .is_shared = load->is_shared != 0,
                                  .uses_heap = image_uses_heap(load->image),
                                  .bytes = load_bytes(load),
                                  .module = module};
    gauge->modules++;
    gauge->module_loads++;
    if (instance->is_shared)
        buffer_append(&instance->image, load->image);
    buffer_append(&instance->table, load->kernels);
    struct kernel_record record;
    for (struct span rest = must_span(&instance->table);
         wire_list_next_message(&rest, &kernel_schema, &record);) {
        if (!add_kernel(instance, &record, traits, problem)) {
            unload(instance);
            return NULL;
        }
    }
    if (traits.prints || traits.asserts || instance->uses_heap)
        prime_device_library();
    if (instance->is_shared) {
        pthread_mutex_lock(&lock);
        list_append(&shared, &instance->node);
        pthread_mutex_unlock(&lock);
    }
    return instance;
}

/* Compares the bytes themselves, because a module id from a client could be false. */
static struct instance *acquire_cached(const struct load_message *load) {
    struct instance *found = NULL;
    pthread_mutex_lock(&lock);
    list_for_each (item, &shared) {
        struct instance *instance = CONTAINER_OF(item, struct instance, node);
        if (span_equal(buffer_span(&instance->table), load->kernels) &&
            span_equal(buffer_span(&instance->image), load->image)) {
            found = instance;
            break;
        }
    }
    if (found && found->users++ == 0) {
        unused_bytes -= found->bytes;
        unused_count--;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

struct instance *instance_acquire(const struct load_message *load, struct problem *problem) {
    struct instance *instance = load->is_shared ? acquire_cached(load) : NULL;
    if (instance)
        return instance;
    bool is_closed = gate_close(GATE_PATIENCE_US);
    /* Another session may have loaded the module while this thread waited for the gate. */
    instance = load->is_shared ? acquire_cached(load) : NULL;
    if (!is_closed) {
        SET_PROBLEM(problem, FAILURE_ELSEWHERE, "the driver loads no module while a kernel runs");
        return instance;
    }
    if (!instance)
        instance = load_instance(load, problem);
    gate_open();
    return instance;
}

static void evict_oldest_unused(void) {
    list_for_each (item, &shared) {
        struct instance *instance = CONTAINER_OF(item, struct instance, node);
        if (instance->users == 0) {
            list_remove(item);
            unused_bytes -= instance->bytes;
            unused_count--;
            deferred_work_release(unload, instance, CHARGE_GPU, 0);
            return;
        }
    }
}

void instance_release(struct instance *instance) {
    if (!instance->is_shared) {
        deferred_work_release(unload, instance, CHARGE_GPU, instance->bytes);
        return;
    }
    pthread_mutex_lock(&lock);
    assert(instance->users > 0);
    list_remove(&instance->node);
    list_append(&shared, &instance->node);
    if (--instance->users == 0) {
        unused_bytes += instance->bytes;
        unused_count++;
    }
    while (unused_bytes > setup.module_limit || unused_count > MOST_UNUSED)
        evict_oldest_unused();
    pthread_mutex_unlock(&lock);
}
