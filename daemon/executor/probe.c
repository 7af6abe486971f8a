/*
 * kcached-probe: prints one line for each GPU that CUDA shows, as "ARCH UUID NAME", and exits.
 * The daemon runs it so that the driver is never loaded into the daemon.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "proto/cuda/driver_api.h"
#include "proto/cuda/gpu_probe.h"

static struct {
    int (*cuInit)(unsigned);
    int (*cuDriverGetVersion)(int *);
    int (*cuGetErrorString)(int, const char **);
    int (*cuDeviceGetCount)(int *);
    int (*cuDeviceGet)(int *, int);
    int (*cuDeviceGetName)(char *, int, int);
    int (*cuDeviceGetAttribute)(int *, int, int);
    int (*cuDeviceGetUuid_v2)(unsigned char *, int);
} driver;

static int print_gpu(int index) {
    int device = 0, major = 0, minor = 0;
    char name[256] = "";
    unsigned char uuid[UUID_BYTES];
    if (driver.cuDeviceGet(&device, index) || driver.cuDeviceGetUuid_v2(uuid, device) ||
        driver.cuDeviceGetName(name, sizeof name - 1, device) ||
        driver.cuDeviceGetAttribute(&major, DEVICE_MAJOR, device) ||
        driver.cuDeviceGetAttribute(&minor, DEVICE_MINOR, device))
        return 1;
    printf("%d GPU", major * 10 + minor);
    for (int i = 0; i < UUID_BYTES; i++)
        printf("%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid[i]);
    printf(" %s\n", name);
    return 0;
}

int main(int argc, char **argv) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return 0;
#define BIND(name) (*(void **)&driver.name = dlsym(library, #name))
    if (argc == 2 && strcmp(argv[1], PROBE_VERSION_FLAG) == 0) {
        int version = 0;
        if (BIND(cuDriverGetVersion) && driver.cuDriverGetVersion(&version) == 0)
            printf("%d\n", version);
        return 0;
    }
    if (!BIND(cuInit) || !BIND(cuGetErrorString) || !BIND(cuDeviceGetCount) || !BIND(cuDeviceGet) ||
        !BIND(cuDeviceGetName) || !BIND(cuDeviceGetAttribute) || !BIND(cuDeviceGetUuid_v2)) {
        puts("the NVIDIA driver is too old for CUDA 12");
        return 1;
    }
    int count = 0;
    int result = driver.cuInit(0);
    if (result == 0)
        result = driver.cuDeviceGetCount(&count);
    if (result != 0 && result != CUDA_ERROR_NO_DEVICE) {
        const char *reason = NULL;
        driver.cuGetErrorString(result, &reason);
        printf("the NVIDIA driver does not start: %s\n", reason ? reason : "unknown error");
        return 1;
    }
    for (int index = 0; index < count; index++) {
        if (print_gpu(index) != 0) {
            puts("the NVIDIA driver cannot describe a GPU");
            return 1;
        }
    }
    return 0;
}
