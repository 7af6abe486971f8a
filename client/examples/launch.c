/* Runs a kernel with no CUDA in this process: cc launch.c $(pkg-config --libs kcache) */
#include <kcache.h>
#include <stdio.h>

static const char source[] =
    "extern \"C\" __global__ void saxpy(float a, const float *x, float *y, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i < n) y[i] += a * x[i];\n"
    "}\n";

int main(void) {
    float a = 2, x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
    int n = 4;
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    kcache_gpu *gpu = NULL;
    kcache_queue *queue = NULL;
    uint64_t on_gpu_x = 0, on_gpu_y = 0;

    kcache_request request = KCACHE_REQUEST_INIT;
    request.source = source;
    kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
    options.block[0] = 4;
    kcache_arg args[] = {KCACHE_ARG(a), KCACHE_ARG(on_gpu_x), KCACHE_ARG(on_gpu_y), KCACHE_ARG(n)};

    int has_failed = kcache_connect(NULL, &client) || kcache_gpu_open(client, NULL, &gpu) ||
                     kcache_compile(client, &request, &module) || kcache_queue_open(gpu, &queue) ||
                     kcache_alloc(gpu, sizeof x, &on_gpu_x) ||
                     kcache_alloc(gpu, sizeof y, &on_gpu_y) ||
                     kcache_queue_upload(queue, on_gpu_x, x, sizeof x) ||
                     kcache_queue_upload(queue, on_gpu_y, y, sizeof y) ||
                     kcache_queue_launch(queue, module, "saxpy", &options, args, 4) ||
                     kcache_queue_download(queue, y, on_gpu_y, sizeof y);
    if (has_failed)
        fprintf(stderr, "%s%s\n", kcache_last_error()->log, kcache_last_error()->message);
    else
        printf("2 * [1 2 3 4] + [10 20 30 40] = [%g %g %g %g]\n", y[0], y[1], y[2], y[3]);

    kcache_gpu_close(gpu);
    kcache_module_free(module);
    kcache_disconnect(client);
    return has_failed;
}
