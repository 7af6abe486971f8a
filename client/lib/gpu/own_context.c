/*
 * Loads modules, launches kernels and maps memory in the calling program's own CUDA context, with
 * no executor. This is the only file of the library that calls the driver. An instance is a module
 * loaded in one context; loads of the same module there share an instance unless they ask not to.
 */
#include "client/lib/gpu/own_context.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/lib/gpu/launch_check.h"
#include "client/lib/module.h"
#include "proto/cuda/driver_api.h"

struct kcache_function {
    const kcache_kernel *kernel;
    bool is_from_ptx;
    _Atomic(void *) handle;
    atomic_size_t dynamic_shared_limit; /* 0 until a launch needs any */
};

struct kcache_instance {
    kcache_instance *next_shared;
    unsigned loads; /* `next_shared` and `loads` are under shared_lock */
    unsigned long long context_id;
    kcache_module *module;
    void *handle;
    kcache_function functions[]; /* one for each kernel */
};

// clang-format off
#define DRIVER_CALLS(X) \
    COMMON_DRIVER_CALLS(X) \
    X(cuDriverGetVersion, int *) \
    X(cuCtxGetCurrent, void **) \
    X(cuCtxGetId, void *, unsigned long long *) \
    X(cuCtxGetDevice, int *) \
    X(cuMemAddressFree, uint64_t, size_t) \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **)
// clang-format on

static struct { DRIVER_CALLS(DECLARE_DRIVER_CALL) } cuda;

static pthread_once_t driver_once = PTHREAD_ONCE_INIT;
static bool has_driver;

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static kcache_instance *shared_instances;

static void lock_shared(void) {
    pthread_mutex_lock(&shared_lock);
}

static void unlock_shared(void) {
    pthread_mutex_unlock(&shared_lock);
}

static void open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define AND_BIND(name, ...) &&(*(void **)&cuda.name = dlsym(library, #name))
    has_driver = library DRIVER_CALLS(AND_BIND);
    pthread_atfork(lock_shared, unlock_shared, unlock_shared);
}

static kcache_error *driver_error(int result, const char *action, const char *name,
                                  const char *log) {
    const char *code = NULL, *meaning = NULL;
    SCOPED_BUFFER(message);
    cuda.cuGetErrorName(result, &code);
    cuda.cuGetErrorString(result, &meaning);
    buffer_printf(&message, "the driver cannot %s %s: %s (%s)", action, name,
                  meaning ? meaning : "unknown error", code ? code : "no name");
    return error_with_log(KCACHE_ERROR_DRIVER, buffer_span(&message), span_text(log));
}

static int device_attribute(int attribute) {
    int device = 0, value = 0;
    if (cuda.cuCtxGetDevice(&device) == 0)
        cuda.cuDeviceGetAttribute(&value, attribute, device);
    return value;
}

static kcache_error *current_context(unsigned long long *id) {
    void *context = NULL;
    pthread_once(&driver_once, open_driver);
    if (!has_driver)
        return error_new(KCACHE_ERROR_DRIVER, "this machine has no NVIDIA driver for CUDA 12 or "
                                              "later (libcuda.so.1), so it can only compile");
    if (cuda.cuCtxGetCurrent(&context) != 0 || !context || cuda.cuCtxGetId(context, id) != 0)
        return error_new(KCACHE_ERROR_DRIVER, "this thread has no CUDA context; call "
                                              "cudaSetDevice or cuCtxSetCurrent first");
    return NULL;
}

static kcache_error *explain_newer_ptx(const kcache_module *module) {
    struct span release = module->body.ptx, isa = module->body.ptx;
    int driver = 0;
    cuda.cuDriverGetVersion(&driver);
    release =
        span_skip_past(&release, "release ") ? span_cut(&release, ',') : span_text("(unknown)");
    span_skip_past(&isa, ".version ");
    isa = span_cut(&isa, '\n');
    return error_new(
        KCACHE_ERROR_DRIVER,
        "the module is PTX %.*s from CUDA %.*s, and the driver knows only that of CUDA "
        "%d.%d; compile a cubin, with the arch sm_%d%d, or upgrade the driver",
        SPAN_FORMAT(isa), SPAN_FORMAT(release), driver / 1000, driver % 1000 / 10,
        device_attribute(DEVICE_MAJOR), device_attribute(DEVICE_MINOR));
}

static kcache_error *load_image(const kcache_module *module, void **handle) {
    char log[4096] = "";
    int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE};
    void *values[] = {log, (void *)(sizeof log - 1)}; // NOLINT(performance-no-int-to-ptr)
    int result = cuda.cuModuleLoadDataEx(
        handle, kcache_module_output(module, KCACHE_OUTPUT_IMAGE, NULL), 2, options, values);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return explain_newer_ptx(module);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        return error_new(
            KCACHE_ERROR_DRIVER,
            "the module is for %s, but the context's GPU is sm_%d%d; request that arch",
            module->body.arch.data, device_attribute(DEVICE_MAJOR), device_attribute(DEVICE_MINOR));
    return result == 0 ? NULL : driver_error(result, "load the module", module->id, log);
}

static kcache_instance *share_instance(const kcache_module *module, unsigned long long context_id) {
    lock_shared();
    kcache_instance *instance = shared_instances;
    while (instance &&
           (instance->context_id != context_id || !module_is_same(instance->module, module)))
        instance = instance->next_shared;
    if (instance)
        instance->loads++;
    unlock_shared();
    return instance;
}

static kcache_error *create_instance(const kcache_module *module, unsigned long long context_id,
                                     bool is_shared, kcache_instance **out) {
    kcache_instance *instance =
        calloc(1, sizeof *instance + module->kernel_count * sizeof(kcache_function));
    kcache_error *error = instance ? load_image(module, &instance->handle) : error_no_memory();
    if (error || !instance) {
        free(instance);
        return error;
    }
    instance->loads = 1;
    instance->context_id = context_id;
    instance->module = module_ref(module);
    for (size_t i = 0; i < module->kernel_count; i++) {
        instance->functions[i].kernel = &module->kernels[i];
        instance->functions[i].is_from_ptx = module_image(module).data == module->body.ptx.data;
    }
    if (is_shared) {
        lock_shared();
        instance->next_shared = shared_instances;
        shared_instances = instance;
        unlock_shared();
    }
    *out = instance;
    return NULL;
}

kcache_code kcache_load(const kcache_module *module, uint32_t flags, kcache_instance **instance) {
    if (!module || !instance || (flags & ~KCACHE_LOAD_FRESH))
        return FAIL(KCACHE_ERROR_INVALID, "kcache_load got a NULL argument or an unknown flag");
    unsigned long long context_id = 0;
    kcache_error *error = module_check_loadable(module);
    if (!error)
        error = current_context(&context_id);
    if (error)
        return error_raise(error);
    bool is_shared = !(flags & KCACHE_LOAD_FRESH);
    kcache_instance *existing = is_shared ? share_instance(module, context_id) : NULL;
    if (!existing)
        return error_raise(create_instance(module, context_id, is_shared, instance));
    *instance = existing;
    return KCACHE_OK;
}

void kcache_unload(kcache_instance *instance) {
    if (!instance)
        return;
    lock_shared();
    bool is_last = --instance->loads == 0;
    for (kcache_instance **link = &shared_instances; is_last && *link;
         link = &(*link)->next_shared) {
        if (*link == instance) {
            *link = instance->next_shared;
            break;
        }
    }
    unlock_shared();
    if (!is_last)
        return;
    cuda.cuModuleUnload(instance->handle);
    kcache_module_free(instance->module);
    free(instance);
}

kcache_code kcache_get_function(kcache_instance *instance, const char *name,
                                const kcache_function **out) {
    size_t index = 0;
    if (!instance || !name || !out)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_get_function got a NULL argument");
    kcache_error *error = module_find_kernel(instance->module, name, &index);
    if (error)
        return error_raise(error);
    kcache_function *function = &instance->functions[index];
    if (!atomic_load(&function->handle)) {
        void *handle = NULL;
        int result = cuda.cuModuleGetFunction(&handle, instance->handle, function->kernel->symbol);
        if (result != 0)
            return error_raise(driver_error(result, "load the kernel", name, ""));
        atomic_store(&function->handle, handle);
    }
    *out = function;
    return KCACHE_OK;
}

kcache_code kcache_get_global(kcache_instance *instance, const char *name, uint64_t *address,
                              size_t *size) {
    struct global_record global;
    uint64_t found_address = 0;
    size_t found_size = 0;
    if (!instance || !name || !address)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_get_global got a NULL argument");
    kcache_error *error = module_find_global(instance->module, name, &global);
    if (error)
        return error_raise(error);
    int result = cuda.cuModuleGetGlobal_v2(&found_address, &found_size, instance->handle,
                                           global.symbol.data);
    if (result != 0)
        return error_raise(driver_error(result, "find the variable", name, ""));
    *address = found_address;
    if (size)
        *size = found_size;
    return KCACHE_OK;
}

const kcache_kernel *kcache_function_kernel(const kcache_function *function) {
    return function->kernel;
}

void *kcache_instance_handle(const kcache_instance *instance) {
    return instance->handle;
}

void *kcache_function_handle(const kcache_function *function) {
    return atomic_load(&((kcache_function *)function)->handle);
}

/* Allows the kernel all the shared memory there is, so that no thread lowers another's limit. */
static kcache_error *allow_dynamic_shared(kcache_function *function, size_t bytes) {
    size_t limit = atomic_load(&function->dynamic_shared_limit);
    if (bytes > 0 && limit == 0) {
        int static_bytes = 0;
        void *handle = kcache_function_handle(function);
        int result = cuda.cuFuncGetAttribute(&static_bytes, FUNCTION_STATIC_SHARED_BYTES, handle);
        int most = device_attribute(DEVICE_MOST_SHARED_BYTES) - static_bytes;
        if (result == 0)
            result = cuda.cuFuncSetAttribute(handle, FUNCTION_MOST_DYNAMIC_SHARED_BYTES, most);
        if (result != 0)
            return driver_error(result, "give shared memory to", function->kernel->name, "");
        limit = (size_t)most;
        atomic_store(&function->dynamic_shared_limit, limit);
    }
    return check_dynamic_shared(function->kernel, bytes, limit);
}

static kcache_error *launch(const kcache_function *function, const kcache_launch_config *given,
                            void **args, void **packed) {
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    kcache_error *error = READ_SIZED_STRUCT(&config, given, kcache_launch_config, stream);
    if (!error)
        error = check_launch_shape(function->kernel, config.grid, config.block);
    if (!error)
        error = allow_dynamic_shared((kcache_function *)function, config.shared_bytes);
    if (error)
        return error;
    int result =
        cuda.cuLaunchKernel(kcache_function_handle(function), config.grid[0], config.grid[1],
                            config.grid[2], config.block[0], config.block[1], config.block[2],
                            (unsigned)config.shared_bytes, config.stream, args, packed);
    return result == 0 ? NULL : driver_error(result, "launch", function->kernel->name, "");
}

kcache_code kcache_launch(const kcache_function *function, const kcache_launch_config *config,
                          void *const *args, size_t arg_count) {
    if (!function)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_launch got a NULL function");
    kcache_error *error = check_launch_args(function->kernel, args, arg_count);
    return error_raise(error ? error : launch(function, config, (void **)args, NULL));
}

/* Passes a pointer to each argument, because the driver lays out the parameters of PTX for this
 * GPU, which may be newer than the one that the kernel's table was made for. */
static kcache_error *launch_unpacked(const kcache_function *function,
                                     const kcache_launch_config *config, const char *args) {
    const kcache_kernel *kernel = function->kernel;
    void **pointers = calloc(kernel->param_count + 1, sizeof *pointers);
    if (!pointers)
        return error_no_memory();
    for (size_t i = 0; i < kernel->param_count; i++)
        pointers[i] = (void *)(args + kernel->params[i].offset);
    kcache_error *error = launch(function, config, pointers, NULL);
    free(pointers);
    return error;
}

kcache_code kcache_launch_packed(const kcache_function *function,
                                 const kcache_launch_config *config, const void *args,
                                 size_t args_size) {
    if (!function)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_launch_packed got a NULL function");
    kcache_error *error = check_launch_packed(function->kernel, args, args_size);
    if (!error && function->is_from_ptx)
        return error_raise(launch_unpacked(function, config, args));
    size_t size = packed_args_size(function->kernel);
    void *packed[] = PACKED_ARGUMENTS(args, &size);
    return error_raise(error ? error : launch(function, config, NULL, size ? packed : NULL));
}

static int map_descriptor(int fd, uint64_t size, uint64_t *address) {
    uint64_t handle = 0, place = 0;
    int result = cuda.cuMemImportFromShareableHandle(&handle, fd, MEMORY_HANDLE_IS_FD);
    if (result != 0)
        return result;
    result = cuda.cuMemAddressReserve(&place, size, 0, 0, 0);
    if (result == 0)
        result = cuda.cuMemMap(place, size, 0, handle, 0);
    cuda.cuMemRelease(handle); /* the mapping keeps the memory alive */
    if (result == 0)
        *address = place;
    else if (place)
        cuda.cuMemAddressFree(place, size);
    return result;
}

kcache_error *own_context_map(int fd, uint64_t size, uint64_t *address) {
    unsigned long long context_id = 0;
    struct memory_access access = {{MEMORY_ON_DEVICE, 0}, MEMORY_READ_WRITE};
    kcache_error *error = current_context(&context_id);
    if (error)
        return error;
    int result = cuda.cuCtxGetDevice(&access.location.device);
    if (result == 0 && *address == 0)
        result = map_descriptor(fd, size, address);
    if (result == 0)
        result = cuda.cuMemSetAccess(*address, size, &access, 1);
    return result == 0 ? NULL
                       : driver_error(result, "map the buffer",
                                      "(the context must be on the daemon's GPU, or a peer)", "");
}

void own_context_unmap(uint64_t address, uint64_t size) {
    cuda.cuMemUnmap(address, size);
    cuda.cuMemAddressFree(address, size);
}
