#include "tests/bench/route.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "kcache.h"
#include "util/io.h"

static const struct program *program;
static bool is_saxpy;
static float factor = 2;
static int count;

static void choose(const struct program *chosen, const char *ending, struct buffer *contents) {
    char path[64];
    program = chosen;
    is_saxpy = strcmp(chosen->name, "saxpy") == 0;
    count = (int)chosen->threads;
    snprintf(path, sizeof path, "%s.%s", chosen->name, ending);
    if (file_read(path, SIZE_MAX / 8, contents) < 0)
        abort();
}

static struct {
    int (*cuInit)(unsigned);
    int (*cuDeviceGetName)(char *, int, int);
    int (*cuDevicePrimaryCtxRetain)(void **, int);
    int (*cuCtxSetCurrent)(void *);
    int (*cuStreamCreate)(void **, unsigned);
    int (*cuStreamSynchronize)(void *);
    int (*cuModuleLoadData)(void **, const void *);
    int (*cuModuleGetFunction)(void **, void *, const char *);
    int (*cuMemAlloc_v2)(uint64_t *, size_t);
    int (*cuMemAllocHost_v2)(void **, size_t);
    int (*cuMemGetInfo_v2)(size_t *, size_t *);
    int (*cuMemcpyHtoDAsync_v2)(uint64_t, const void *, size_t, void *);
    int (*cuMemcpyDtoHAsync_v2)(void *, uint64_t, size_t, void *);
    int (*cuLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, void *, void **, void **);
} cuda;
static void *stream, *function;

static void check_driver(int result) {
    if (result != 0) {
        fprintf(stderr, "the driver failed with %d\n", result);
        exit(EXIT_FAILURE);
    }
}

static void direct_open(const struct program *chosen) {
    SCOPED_BUFFER(cubin);
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL, *module = NULL;
#define BIND(name) (*(void **)&cuda.name = dlsym(library, #name))
    check_driver(!(library && BIND(cuInit) && BIND(cuDeviceGetName) &&
                   BIND(cuDevicePrimaryCtxRetain) && BIND(cuCtxSetCurrent) &&
                   BIND(cuStreamCreate) && BIND(cuStreamSynchronize) && BIND(cuModuleLoadData) &&
                   BIND(cuModuleGetFunction) && BIND(cuMemAlloc_v2) && BIND(cuMemAllocHost_v2) &&
                   BIND(cuMemGetInfo_v2) && BIND(cuMemcpyHtoDAsync_v2) &&
                   BIND(cuMemcpyDtoHAsync_v2) && BIND(cuLaunchKernel)));
    choose(chosen, "cubin", &cubin);
    check_driver(cuda.cuInit(0));
    check_driver(cuda.cuDevicePrimaryCtxRetain(&context, 0));
    check_driver(cuda.cuCtxSetCurrent(context));
    check_driver(cuda.cuStreamCreate(&stream, 1));
    check_driver(cuda.cuModuleLoadData(&module, cubin.data));
    check_driver(cuda.cuModuleGetFunction(&function, module, program->kernel));
}

static uint64_t direct_alloc(size_t size) {
    uint64_t address = 0;
    check_driver(cuda.cuMemAlloc_v2(&address, size));
    return address;
}

static void *direct_host_alloc(size_t size) {
    void *memory = NULL;
    check_driver(cuda.cuMemAllocHost_v2(&memory, size));
    return memory;
}

static void direct_sync(void) {
    check_driver(cuda.cuStreamSynchronize(stream));
}

static void direct_upload(uint64_t to, const void *from, size_t size) {
    check_driver(cuda.cuMemcpyHtoDAsync_v2(to, from, size, stream));
}

static void direct_download(void *to, uint64_t from, size_t size) {
    check_driver(cuda.cuMemcpyDtoHAsync_v2(to, from, size, stream));
    direct_sync();
}

static void direct_launch(uint64_t x, uint64_t y) {
    void *args[] = {&factor, &x, &y, &count};
    check_driver(cuda.cuLaunchKernel(function, 1, 1, 1, program->threads, 1, 1, 0, stream,
                                     is_saxpy ? args : args + 2, NULL));
}

const struct route direct_route = {"direct",      direct_open,     direct_alloc,  direct_host_alloc,
                                   direct_upload, direct_download, direct_launch, direct_sync};

size_t gpu_bytes_in_use(void) {
    size_t unused = 0, total = 0;
    check_driver(cuda.cuMemGetInfo_v2(&unused, &total));
    return total - unused;
}

const char *gpu_name(void) {
    static char name[256];
    check_driver(cuda.cuDeviceGetName(name, sizeof name, 0));
    return name;
}

static kcache_gpu *gpu;
static kcache_queue *queue;
static kcache_module *module;

static void check_kcache(kcache_code code) {
    if (code != KCACHE_OK) {
        fprintf(stderr, "%s\n", kcache_last_error()->message);
        exit(EXIT_FAILURE);
    }
}

static void served_open(const struct program *chosen) {
    SCOPED_BUFFER(source);
    kcache_client *client = NULL;
    kcache_request request = KCACHE_REQUEST_INIT;
    choose(chosen, "cu", &source);
    request.source = buffer_text(&source);
    request.name = "k.cu";
    check_kcache(kcache_connect(NULL, &client));
    check_kcache(kcache_compile(client, &request, &module));
    check_kcache(kcache_gpu_open(client, NULL, &gpu));
    check_kcache(kcache_queue_open(gpu, &queue));
    kcache_disconnect(client);
}

static uint64_t served_alloc(size_t size) {
    uint64_t address = 0;
    check_kcache(kcache_alloc(gpu, size, &address));
    return address;
}

static void *served_host_alloc(size_t size) {
    void *memory = NULL;
    check_kcache(kcache_host_alloc(gpu, size, &memory));
    return memory;
}

static void served_upload(uint64_t to, const void *from, size_t size) {
    check_kcache(kcache_queue_upload(queue, to, from, size));
}

static void served_download(void *to, uint64_t from, size_t size) {
    check_kcache(kcache_queue_download(queue, to, from, size));
}

static void served_launch(uint64_t x, uint64_t y) {
    kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
    kcache_arg args[] = {KCACHE_ARG(factor), KCACHE_ARG(x), KCACHE_ARG(y), KCACHE_ARG(count)};
    options.block[0] = program->threads;
    check_kcache(kcache_queue_launch(queue, module, program->kernel, &options,
                                     is_saxpy ? args : args + 2, is_saxpy ? COUNT_OF(args) : 1));
}

static void served_sync(void) {
    check_kcache(kcache_queue_sync(queue, 0));
}

const struct route kcache_route = {"kcache",      served_open,     served_alloc,  served_host_alloc,
                                   served_upload, served_download, served_launch, served_sync};
