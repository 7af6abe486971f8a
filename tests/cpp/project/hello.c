#include <kcache.h>
#include <stdio.h>

int main(void) {
    kcache_request request = KCACHE_REQUEST_INIT;
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    request.source = "__global__ void hello() {}";
    request.arch = "sm_90";
    if (kcache_connect(NULL, &client) || kcache_compile(client, &request, &module)) {
        fprintf(stderr, "%s\n", kcache_last_error()->message);
        return 1;
    }
    printf("C has the kernel %s\n", kcache_module_kernel(module, 0)->name);
    return 0;
}
