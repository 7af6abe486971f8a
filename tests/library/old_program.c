/* Built against the header of each release. It hands the library every struct that the header has,
 * each at the very end of readable memory, so that a read past its size is a crash. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kcache.h"

static void *at_edge(const void *bytes, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) < 0)
        abort();
    return memcpy(pages + page - size, bytes, size);
}

#define AT_EDGE(variable) at_edge(&(variable), sizeof(variable))

static void check(kcache_code code) {
    if (code != KCACHE_OK) {
        fprintf(stderr, "%s\n", kcache_last_error()->message);
        exit(EXIT_FAILURE);
    }
}

/* The block is too large, so the library reads the whole struct and the driver launches nothing. */
static void launch_here(const kcache_module *module) {
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    kcache_instance *instance = NULL;
    const kcache_function *function = NULL;
    config.block[0] = 2048;
    check(kcache_load(module, 0, &instance));
    check(kcache_get_function(instance, "nothing", &function));
#ifdef KCACHE_LIST_OPTIONS_INIT /* since 0.6 */
    if (strcmp(kcache_function_kernel(function)->name, "nothing") != 0)
        abort();
#endif
    if (kcache_launch(function, AT_EDGE(config), NULL, 0) != KCACHE_OK)
        printf("%s\n", kcache_last_error()->message);
    kcache_unload(instance);
}

#ifdef KCACHE_GPU_OPTIONS_INIT
static void launch_in_executor(kcache_client *client, const kcache_module *module) {
    kcache_gpu_options gpu_options = KCACHE_GPU_OPTIONS_INIT;
    kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
    kcache_gpu *gpu = NULL;
    kcache_queue *queue = NULL;
    check(kcache_gpu_open(client, AT_EDGE(gpu_options), &gpu));
    check(kcache_queue_open(gpu, &queue));
    check(kcache_queue_launch(queue, module, "nothing", AT_EDGE(options), NULL, 0));
    check(kcache_queue_sync(queue, 0));
    kcache_gpu_close(gpu);
}
#endif

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);

int main(int argc, char **argv) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_request requests[] = {KCACHE_REQUEST_INIT, KCACHE_REQUEST_INIT};
    kcache_client *client = NULL;
    kcache_module *modules[2];
    void *context = NULL;
    options.socket_path = argv[argc - 1];
    requests[0].source = "extern \"C\" __global__ void nothing() {}";
    requests[1].source = "__global__ void second(char, double) {}";
    check(kcache_connect(AT_EDGE(options), &client));
    check(kcache_compile_many(client, AT_EDGE(requests), 2, modules, NULL));
    const kcache_kernel *kernel = kcache_module_kernel(modules[1], 0);
    printf("%s has its second parameter at %u\n", kernel->name, kernel->params[1].offset);
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        abort();
    launch_here(modules[0]);
#ifdef KCACHE_GPU_OPTIONS_INIT
    launch_in_executor(client, modules[0]);
#endif
#ifdef KCACHE_LIST_OPTIONS_INIT
    kcache_list_options list_options = KCACHE_LIST_OPTIONS_INIT;
    kcache_listing *listing = NULL;
    check(kcache_list(client, AT_EDGE(list_options), &listing));
    if (kcache_listing_count(listing) != 2)
        abort();
#endif
    return 0;
}
