/* A libcuda.so.1 with two GPUs and just enough for kcached-probe. It is never installed. */
#include <stdio.h>
#include <string.h>

enum { ATTRIBUTE_MAJOR = 75, UUID_BYTES = 16 };

int cuInit(unsigned flags) {
    return (int)flags;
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

/* sm_80 and sm_90. */
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == ATTRIBUTE_MAJOR ? 8 + device : 0;
    return 0;
}

/* GPU-aaaaaaaa-… and GPU-bbbbbbbb-…. */
int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    memset(uuid, device ? 0xbb : 0xaa, UUID_BYTES);
    return 0;
}
