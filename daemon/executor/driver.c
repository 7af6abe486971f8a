#include "daemon/executor/driver.h"

#include <dlfcn.h>

#include "daemon/base/alloc.h"
#include "daemon/executor/shutdown.h"
#include "util/text.h"

enum {
    DEVICE_MULTIPROCESSORS = 16,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_MOST_SHARED_BYTES = 97,
    UUID_BYTES = 16,
};

struct driver cuda;

static bool bind_calls(struct problem *problem) {
#define LIST_CALL(name, ...) {#name, (void **)&cuda.name},
    static const struct {
        const char *name;
        void **place;
    } calls[] = {DRIVER_CALLS(LIST_CALL)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return REFUSE(problem, FAILURE_DRIVER, "cannot load the NVIDIA driver: %s", dlerror());
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        *calls[i].place = dlsym(library, calls[i].name);
        if (!*calls[i].place)
            return REFUSE(problem, FAILURE_DRIVER,
                          "the NVIDIA driver lacks %s; install one for CUDA 12 or later",
                          calls[i].name);
    }
    *(void **)&cuda.cuFuncGetParamInfo = dlsym(library, "cuFuncGetParamInfo");
    /* The driver opens this for the first PTX, when the sandbox would no longer let it. */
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
    /* A kernel that loads at its first launch would wait for all others, and stall every queue. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    char connections[8];
    snprintf(connections, sizeof connections, "%d", DRIVER_CONNECTIONS);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections, 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    if (!bind_calls(problem) || !driver_did(cuda.cuInit(0), "start", problem) ||
        !driver_did(cuda.cuDeviceGet(&cuda.device, (int)gpu_index), "find the GPU", problem))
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
    return driver_did(result, "make a context", problem);
}

struct errand {
    void (*run)(void *);
    void *argument;
};

static void *run_with_context(void *given) {
    struct errand errand = *(struct errand *)given;
    free(given);
    cuda.cuCtxSetCurrent(cuda.context);
    errand.run(errand.argument);
    return NULL;
}

bool driver_thread_start(pthread_t *thread, void (*run)(void *), void *argument,
                         struct problem *problem) {
    struct errand *errand = must_alloc(sizeof *errand);
    *errand = (struct errand){run, argument};
    int error = pthread_create(thread, NULL, run_with_context, errand);
    if (error == 0)
        return true;
    free(errand);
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

/* After a fault, every call on every stream gives its error. */
void driver_check_health(void) {
    int result = cuda.own_stream ? cuda.cuStreamQuery(cuda.own_stream) : 0;
    if (result != 0 && result != CUDA_ERROR_NOT_READY)
        end_for_fault(result);
}

bool driver_did(int result, const char *action, struct problem *problem) {
    if (result == 0)
        return true;
    SCOPED_BUFFER(reason);
    driver_check_health();
    driver_describe(result, &reason);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return REFUSE(problem, FAILURE_LIMIT,
                      "there is too little free memory to %s; nvidia-smi shows what holds it",
                      action);
    return REFUSE(problem, FAILURE_DRIVER, "the driver cannot %s: %s", action,
                  buffer_text(&reason));
}

int driver_launch(const struct launch_shape *shape, void *function, const void *args, size_t size) {
    void *packed[] = PACKED_ARGUMENTS(args, &size);
    return cuda.cuLaunchKernelEx(shape, function, NULL, size ? packed : NULL);
}
