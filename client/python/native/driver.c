#include "client/python/native/driver.h"

#include <dlfcn.h>
#include <stddef.h>

static struct {
    int (*current_context)(void **);
    int (*context_id)(void *, unsigned long long *);
    int (*pointer_attributes)(unsigned, const int *, void **, unsigned long long);
} cuda;

void driver_find_functions(void) {
    if (cuda.current_context)
        return;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    *(void **)&cuda.current_context = dlsym(driver, "cuCtxGetCurrent");
    *(void **)&cuda.context_id = dlsym(driver, "cuCtxGetId");
    *(void **)&cuda.pointer_attributes = dlsym(driver, "cuPointerGetAttributes");
}

bool driver_current_context(unsigned long long *id) {
    void *context = NULL;
    return cuda.current_context(&context) == 0 && context && cuda.context_id(context, id) == 0;
}

bool driver_device_of(unsigned long long address, long *device) {
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL = 9, MEMORY_ON_DEVICE = 2 };
    int type = 0, is_managed = 0, ordinal = 0;
    int result = cuda.pointer_attributes(3, (int[]){MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL},
                                         (void *[]){&type, &is_managed, &ordinal}, address);
    *device = ordinal;
    return result == 0 && type == MEMORY_ON_DEVICE && !is_managed;
}
