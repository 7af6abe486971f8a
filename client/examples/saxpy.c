/* cc saxpy.c $(pkg-config --cflags --libs kcache) -I/usr/local/cuda/include -lcuda */
#include <cuda.h>
#include <kcache.h>
#include <stdio.h>

int main(void) {
    float a = 2, x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
    CUcontext context;
    CUdeviceptr gpu_x, gpu_y;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&gpu_x, sizeof x) || cuMemcpyHtoD(gpu_x, x, sizeof x) ||
        cuMemAlloc(&gpu_y, sizeof y) || cuMemcpyHtoD(gpu_y, y, sizeof y))
        return fputs("no usable GPU\n", stderr), 1;

    kcache_request request = KCACHE_REQUEST_INIT;
    request.name = "saxpy.cu";
    request.source = "__global__ void saxpy(float a, const float *x, float *y) {\n"
                     "    y[threadIdx.x] += a * x[threadIdx.x];\n"
                     "}\n";
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    config.block[0] = 4;

    kcache_client *client;
    kcache_module *module;
    kcache_instance *instance;
    const kcache_function *saxpy;
    if (kcache_connect(NULL, &client) || kcache_compile(client, &request, &module) ||
        kcache_load(module, 0, &instance) || kcache_get_function(instance, "saxpy", &saxpy) ||
        kcache_launch(saxpy, &config, (void *[]){&a, &gpu_x, &gpu_y}, 3))
        return fprintf(stderr, "%s\n", kcache_last_error()->message), 1;
    if (cuMemcpyDtoH(y, gpu_y, sizeof y))
        return fputs("the kernel failed\n", stderr), 1;
    printf("2 * [1 2 3 4] + [10 20 30 40] = [%g %g %g %g] (origin: %s)\n", y[0], y[1], y[2], y[3],
           kcache_origin_name(kcache_module_origin(module)));

    kcache_unload(instance);
    kcache_module_free(module);
    kcache_disconnect(client);
    return 0;
}
