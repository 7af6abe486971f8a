/* The NVIDIA driver, bound at run time, and the executor's one CUDA context. */
#pragma once

#include "daemon/executor/problem.h"
#include "proto/cuda/driver_api.h"

/* DRIVER_CONNECTIONS is the most streams that a GPU can run side by side. CUDA's default is 8. */
enum { FIRST_ARCH_WITH_CLUSTERS = 90, DRIVER_CONNECTIONS = 32 };

// clang-format off
#define DRIVER_CALLS(X) \
    X(cuInit, unsigned) \
    X(cuDeviceGet, int *, int) \
    X(cuDeviceGetUuid_v2, unsigned char *, int) \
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
    X(cuMemGetAllocationGranularity, size_t *, const void *, int) \
    X(cuMemCreate, uint64_t *, size_t, const void *, unsigned long long) \
    X(cuMemExportToShareableHandle, void *, uint64_t, int, unsigned long long) \
    X(cuMemHostRegister_v2, void *, size_t, unsigned) \
    X(cuMemHostUnregister, void *) \
    X(cuMemHostGetDevicePointer_v2, uint64_t *, void *, unsigned) \
    X(cuMemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *) \
    X(cuMemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *) \
    X(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, void *) \
    X(cuMemsetD8Async, uint64_t, unsigned char, size_t, void *) \
    X(cuMemsetD16Async, uint64_t, unsigned short, size_t, void *) \
    X(cuMemsetD32Async, uint64_t, unsigned, size_t, void *) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t) \
    X(cuGraphCreate, void **, unsigned) \
    X(cuGraphAddKernelNode_v2, void **, void *, void **, size_t, const struct kernel_node *) \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long) \
    X(cuGraphExecKernelNodeSetParams_v2, void *, void *, const struct kernel_node *) \
    X(cuGraphLaunch, void *, void *) \
    X(cuLaunchKernelEx, const struct launch_shape *, void *, void **, void **) \
    COMMON_DRIVER_CALLS(X)
// clang-format on

/* Constant once driver_start has returned. */
extern struct driver {
    DRIVER_CALLS(DECLARE_DRIVER_CALL)
    int (*cuFuncGetParamInfo)(void *, size_t, size_t *, size_t *); /* NULL before CUDA 12.4 */

    void *context;
    void *own_stream; /* for the executor's own short work, such as zeroing memory */
    size_t memory_bytes;
    int device, arch, multiprocessors, most_shared_bytes;
} cuda;

bool driver_start(unsigned gpu_index, struct span gpu_uuid, struct problem *problem);

/* Starts a thread in which the context is current. */
bool driver_thread_start(pthread_t *thread, void (*run)(void *), void *argument,
                         struct problem *problem);

/* Appends text such as "out of memory (CUDA_ERROR_OUT_OF_MEMORY)". */
void driver_describe(int result, struct buffer *out);

/* True if `result` is success. Once kernels can run, use check_driver_result (shutdown.h). */
bool driver_succeeded(int result, const char *action, struct problem *problem);

int driver_launch_packed(const struct launch_shape *shape, void *function, const void *args,
                         size_t size);
