/* The Driver API as kcached-exec uses it, bound at run time, and the one context. */
#pragma once

#include "daemon/executor/problem.h"

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    STREAM_NON_BLOCKING = 1,
    FIRST_ARCH_WITH_CLUSTERS = 90,
    /* Streams that the GPU runs side by side. Its default is 8, and this is the most. */
    DRIVER_CONNECTIONS = 32,
};

struct launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
};

struct launch_shape {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct launch_attribute *attributes;
    unsigned attribute_count;
};

struct kernel_node {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **params, **packed;
    void *unused[2];
};

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's tags for a buffer and its size
#define PACKED_ARGUMENTS(args, size_pointer)                                                       \
    { (void *)1, (void *)(args), (void *)2, size_pointer, NULL }

// clang-format off
#define DRIVER_CALLS(X) \
    X(cuInit, unsigned) \
    X(cuGetErrorName, int, const char **) \
    X(cuGetErrorString, int, const char **) \
    X(cuDeviceGet, int *, int) \
    X(cuDeviceGetUuid_v2, unsigned char *, int) \
    X(cuDeviceGetAttribute, int *, int, int) \
    X(cuDeviceTotalMem_v2, size_t *, int) \
    X(cuDevicePrimaryCtxRetain, void **, int) \
    X(cuCtxSetCurrent, void *) \
    X(cuCtxSynchronize, void) \
    X(cuCtxGetLimit, size_t *, int) \
    X(cuCtxSetLimit, int, size_t) \
    X(cuStreamCreate, void **, unsigned) \
    X(cuStreamQuery, void *) \
    X(cuStreamSynchronize, void *) \
    X(cuStreamWriteValue32_v2, void *, uint64_t, uint32_t, unsigned) \
    X(cuEventCreate, void **, unsigned) \
    X(cuEventDestroy_v2, void *) \
    X(cuEventRecord, void *, void *) \
    X(cuEventElapsedTime, float *, void *, void *) \
    X(cuMemAddressReserve, uint64_t *, size_t, size_t, uint64_t, unsigned long long) \
    X(cuMemGetAllocationGranularity, size_t *, const void *, int) \
    X(cuMemCreate, uint64_t *, size_t, const void *, unsigned long long) \
    X(cuMemRelease, uint64_t) \
    X(cuMemExportToShareableHandle, void *, uint64_t, int, unsigned long long) \
    X(cuMemImportFromShareableHandle, uint64_t *, intptr_t, int) \
    X(cuMemMap, uint64_t, size_t, size_t, uint64_t, unsigned long long) \
    X(cuMemUnmap, uint64_t, size_t) \
    X(cuMemSetAccess, uint64_t, size_t, const void *, size_t) \
    X(cuMemHostRegister_v2, void *, size_t, unsigned) \
    X(cuMemHostUnregister, void *) \
    X(cuMemHostGetDevicePointer_v2, uint64_t *, void *, unsigned) \
    X(cuMemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *) \
    X(cuMemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *) \
    X(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, void *) \
    X(cuMemsetD8Async, uint64_t, unsigned char, size_t, void *) \
    X(cuMemsetD16Async, uint64_t, unsigned short, size_t, void *) \
    X(cuMemsetD32Async, uint64_t, unsigned, size_t, void *) \
    X(cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **) \
    X(cuModuleUnload, void *) \
    X(cuModuleGetFunction, void **, void *, const char *) \
    X(cuModuleGetGlobal_v2, uint64_t *, size_t *, void *, const char *) \
    X(cuFuncGetAttribute, int *, int, void *) \
    X(cuFuncSetAttribute, void *, int, int) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t) \
    X(cuGraphCreate, void **, unsigned) \
    X(cuGraphAddKernelNode_v2, void **, void *, void **, size_t, const struct kernel_node *) \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long) \
    X(cuGraphExecKernelNodeSetParams_v2, void *, void *, const struct kernel_node *) \
    X(cuGraphLaunch, void *, void *) \
    X(cuLaunchKernelEx, const struct launch_shape *, void *, void **, void **)
#define DECLARE_CALL(name, ...) int (*(name))(__VA_ARGS__);
// clang-format on

extern struct driver {
    DRIVER_CALLS(DECLARE_CALL)
    int (*cuFuncGetParamInfo)(void *, size_t, size_t *, size_t *); /* NULL before CUDA 12.4 */

    int device;
    void *context;
    void *own_stream; /* for short work of the executor's own */
    size_t memory_bytes;
    int arch, multiprocessors, most_shared_bytes;
} cuda;

bool driver_start(unsigned gpu_index, struct span gpu_uuid, struct problem *problem);

/* Runs a thread with the context current. */
bool driver_thread_start(pthread_t *thread, void (*run)(void *), void *argument,
                         struct problem *problem);

/* "out of memory (CUDA_ERROR_OUT_OF_MEMORY)". */
void driver_describe(int result, struct buffer *out);

/* Returns, unless a kernel has faulted and so ended the context. */
void driver_check_health(void);

/* True for success. Otherwise checks the health, and says what the driver could not do. */
bool driver_did(int result, const char *action, struct problem *problem);

/* Launches with one packed buffer of arguments. */
int driver_launch(const struct launch_shape *shape, void *function, const void *args, size_t size);
