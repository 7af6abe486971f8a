/*
 * The parts of cuda.h that kcache uses. They are repeated here because kcache builds without the
 * CUDA toolkit, and binds the driver's functions with dlsym.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE = 720,
};

/* CUdevice_attribute. */
enum {
    DEVICE_MULTIPROCESSORS = 16,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_MOST_SHARED_BYTES = 97,
};

/* CUfunction_attribute. */
enum {
    FUNCTION_MOST_THREADS = 0,
    FUNCTION_STATIC_SHARED_BYTES = 1,
    FUNCTION_LOCAL_BYTES = 3,
    FUNCTION_MOST_DYNAMIC_SHARED_BYTES = 8,
    FUNCTION_NEEDS_CLUSTER_SIZE = 10,
    FUNCTION_CLUSTER_WIDTH = 11,
    FUNCTION_ALLOWS_LARGE_CLUSTERS = 14,
};

enum { JIT_ERROR_LOG = 5, JIT_ERROR_LOG_SIZE = 6 };
enum { LAUNCH_ATTRIBUTE_COOPERATIVE = 2, LAUNCH_ATTRIBUTE_CLUSTER = 4 };
enum { STREAM_NON_BLOCKING = 1, CONTEXT_STACK_BYTES = 0, REGISTER_DEVICE_MAP = 2, UUID_BYTES = 16 };
enum { MEMORY_PINNED = 1, MEMORY_HANDLE_IS_FD = 1, MEMORY_ON_DEVICE = 1, MEMORY_READ_WRITE = 3 };

struct memory_location {
    int type;
    int device;
};

/* CUmemAllocationProp. */
struct memory_properties {
    int type;
    int handle_types;
    struct memory_location location;
    uint64_t unused[2];
};

/* CUmemAccessDesc. */
struct memory_access {
    struct memory_location location;
    int flags;
};

/* CUlaunchAttribute. */
struct launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
};

/* CUlaunchConfig. */
struct launch_shape {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct launch_attribute *attributes;
    unsigned attribute_count;
};

/* CUDA_KERNEL_NODE_PARAMS_v2. */
struct kernel_node {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **params, **packed;
    void *unused[2];
};

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's tags for a buffer and its size
#define PACKED_ARGUMENTS(args, size_pointer)                                                       \
    { (void *)1, (void *)(args), (void *)2, size_pointer, NULL }

/* The functions that both the executor and the library call, as X(name, parameter types). */
// clang-format off
#define COMMON_DRIVER_CALLS(X) \
    X(cuGetErrorName, int, const char **) \
    X(cuGetErrorString, int, const char **) \
    X(cuDeviceGetAttribute, int *, int, int) \
    X(cuMemAddressReserve, uint64_t *, size_t, size_t, uint64_t, unsigned long long) \
    X(cuMemRelease, uint64_t) \
    X(cuMemImportFromShareableHandle, uint64_t *, intptr_t, int) \
    X(cuMemMap, uint64_t, size_t, size_t, uint64_t, unsigned long long) \
    X(cuMemUnmap, uint64_t, size_t) \
    X(cuMemSetAccess, uint64_t, size_t, const void *, size_t) \
    X(cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **) \
    X(cuModuleUnload, void *) \
    X(cuModuleGetFunction, void **, void *, const char *) \
    X(cuModuleGetGlobal_v2, uint64_t *, size_t *, void *, const char *) \
    X(cuFuncGetAttribute, int *, int, void *) \
    X(cuFuncSetAttribute, void *, int, int)
#define DECLARE_DRIVER_CALL(name, ...) int (*(name))(__VA_ARGS__);
// clang-format on
