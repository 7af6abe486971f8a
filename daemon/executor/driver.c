#include "daemon/executor/driver.h"

#include <dlfcn.h>

#include "util/text.h"

struct driver cuda;

static bool bind_calls(struct problem *problem) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return REFUSE(problem, FAILURE_DRIVER, "cannot load the NVIDIA driver: %s", dlerror());
    const char *name = NULL;
#define AND_BIND(call, ...) &&(*(void **)&cuda.call = dlsym(library, name = #call))
    if (!(library DRIVER_CALLS(AND_BIND)))
        return REFUSE(problem, FAILURE_DRIVER,
                      "the NVIDIA driver lacks %s; install one for CUDA 12 or later", name);
    *(void **)&cuda.cuFuncGetParamInfo = dlsym(library, "cuFuncGetParamInfo");
    /* The driver would open this library for the first PTX, when the sandbox forbids that. */
    dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW);
    return true;
}

static int attribute(int which) {
    int value = 0;
    cuda.cuDeviceGetAttribute(&value, which, cuda.device);
    return value;
}

static bool has_uuid(struct span wanted) {
    SCOPED_BUFFER(digits);
    unsigned char uuid[UUID_BYTES] = {0};
    char own[UUID_BYTES * 2 + 1];
    cuda.cuDeviceGetUuid_v2(uuid, cuda.device);
    text_write_hex(own, span_of(uuid, sizeof uuid));
    span_strip(&wanted, "GPU-");
    text_append_replacing(&digits, wanted, span_text("-"), span_text(""));
    return span_is(buffer_span(&digits), own);
}

bool driver_start(unsigned gpu_index, struct span gpu_uuid, struct problem *problem) {
    /* Lazy loading would make a first launch wait for all running kernels, stalling every queue. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    char connections[8];
    snprintf(connections, sizeof connections, "%d", DRIVER_CONNECTIONS);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections, 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    if (!bind_calls(problem) || !driver_succeeded(cuda.cuInit(0), "start", problem) ||
        !driver_succeeded(cuda.cuDeviceGet(&cuda.device, (int)gpu_index), "find the GPU", problem))
        return false;
    if (!has_uuid(gpu_uuid))
        return REFUSE(problem, FAILURE_DRIVER,
                      "the machine's GPUs have changed since kcached started; restart it");
    cuda.arch = attribute(DEVICE_MAJOR) * 10 + attribute(DEVICE_MINOR);
    cuda.multiprocessors = attribute(DEVICE_MULTIPROCESSORS);
    cuda.most_shared_bytes = attribute(DEVICE_MOST_SHARED_BYTES);
    cuda.cuDeviceTotalMem_v2(&cuda.memory_bytes, cuda.device);
    int result = cuda.cuDevicePrimaryCtxRetain(&cuda.context, cuda.device);
    if (result == 0)
        result = cuda.cuCtxSetCurrent(cuda.context);
    if (result == 0)
        result = cuda.cuStreamCreate(&cuda.own_stream, STREAM_NON_BLOCKING);
    return driver_succeeded(result, "make a context", problem);
}

struct thread_start {
    void (*run)(void *);
    void *argument;
};

static void *run_with_context(void *given) {
    struct thread_start start = *(struct thread_start *)given;
    free(given);
    cuda.cuCtxSetCurrent(cuda.context);
    start.run(start.argument);
    return NULL;
}

bool driver_thread_start(pthread_t *thread, void (*run)(void *), void *argument,
                         struct problem *problem) {
    struct thread_start *start = must_alloc(sizeof *start);
    *start = (struct thread_start){run, argument};
    int error = pthread_create(thread, NULL, run_with_context, start);
    if (error == 0)
        return true;
    free(start);
    return REFUSE(problem, FAILURE_LIMIT,
                  "the executor cannot start a thread (%s); raise kcached's limit on tasks",
                  strerror(error));
}

void driver_describe(int result, struct buffer *out) {
    const char *name = NULL, *meaning = NULL;
    cuda.cuGetErrorName(result, &name);
    cuda.cuGetErrorString(result, &meaning);
    buffer_printf(out, "%s (%s)", meaning ? meaning : "unknown error", name ? name : "no name");
}

bool driver_succeeded(int result, const char *action, struct problem *problem) {
    if (result == 0)
        return true;
    SCOPED_BUFFER(reason);
    driver_describe(result, &reason);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return REFUSE(problem, FAILURE_LIMIT,
                      "there is too little free memory to %s; nvidia-smi shows what holds it",
                      action);
    return REFUSE(problem, FAILURE_DRIVER, "the driver cannot %s: %s", action,
                  buffer_text(&reason));
}

int driver_launch_packed(const struct launch_shape *shape, void *function, const void *args,
                         size_t size) {
    void *packed[] = PACKED_ARGUMENTS(args, &size);
    return cuda.cuLaunchKernelEx(shape, function, NULL, size ? packed : NULL);
}
