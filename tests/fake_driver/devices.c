/* Two GPUs, sm_80 and sm_90, and their contexts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake.h"

enum { UUID_BYTES = 16 };

/* A context is the number of its device. */
static int contexts[] = {0, 1};
static _Thread_local int *current_context;

int current_device(void) {
    return current_context ? *current_context : 0;
}

int cuInit(unsigned flags) {
    return getenv("FAKE_DRIVER_FAILS") ? 803 /* a mismatch with the kernel module */ : (int)flags;
}

int cuDriverGetVersion(int *version) {
    const char *chosen = getenv("FAKE_DRIVER_VERSION");
    *version = chosen ? (int)strtol(chosen, NULL, 10) : 13000;
    return 0;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == ILLEGAL_ADDRESS        ? "CUDA_ERROR_ILLEGAL_ADDRESS"
            : error == ASSERTION            ? "CUDA_ERROR_ASSERT"
            : error == INVALID_CLUSTER_SIZE ? "CUDA_ERROR_INVALID_CLUSTER_SIZE"
                                            : "CUDA_ERROR_OTHER";
    return 0;
}

int cuGetErrorString(int error, const char **text) {
    *text = error ? "an error" : "no error";
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 2;
    return 0;
}

int cuDeviceGet(int *device, int index) {
    *device = index;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "Test GPU %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MULTIPROCESSOR_COUNT = 16, MAJOR = 75, SHARED_OPT_IN = 97 };
    *value = attribute == MAJOR                  ? 8 + device
             : attribute == MULTIPROCESSOR_COUNT ? MULTIPROCESSORS
             : attribute == SHARED_OPT_IN        ? MOST_SHARED_BYTES
                                                 : 0;
    return 0;
}

/* GPU-aaaaaaaa-… and GPU-bbbbbbbb-…. */
int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    memset(uuid, device ? 0xbb : 0xaa, UUID_BYTES);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    (void)device;
    *bytes = MEMORY_BYTES;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &contexts[device != 0];
    return 0;
}

int cuCtxSetCurrent(void *context) {
    current_context = context;
    return 0;
}

int cuCtxGetCurrent(void **context) {
    *context = current_context;
    return 0;
}

int cuCtxGetId(void *context, unsigned long long *id) {
    *id = (uintptr_t)context;
    return 0;
}

int cuCtxGetDevice(int *device) {
    *device = current_device();
    return 0;
}

int cuCtxGetLimit(size_t *value, int limit) {
    (void)limit;
    *value = 1024;
    return 0;
}

int cuCtxSetLimit(int limit, size_t value) {
    (void)limit;
    (void)value;
    context_drain();
    return 0;
}
