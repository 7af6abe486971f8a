/* The public functions that concern a kcache_gpu as a whole. */
#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/heap.h"
#include "client/lib/gpu/host_buffers.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/queue.h"

kcache_code kcache_gpu_open(kcache_client *client, const kcache_gpu_options *given,
                            kcache_gpu **out) {
    kcache_gpu_options options = KCACHE_GPU_OPTIONS_INIT;
    kcache_error *error =
        given ? READ_SIZED_STRUCT(&options, given, kcache_gpu_options, flags) : NULL;
    if (error)
        return error_raise(error);
    if (!client || !out || (options.flags & ~KCACHE_GPU_EXCLUSIVE))
        return FAIL(KCACHE_ERROR_INVALID, "kcache_gpu_open got a NULL argument or an unknown flag");
    kcache_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return error_raise(error_no_memory());
    gpu_mutex_init(&gpu->lock);
    gpu->fork_count = fork_count();
    gpu->executor.socket = -1;
    gpu->is_exclusive = options.flags & KCACHE_GPU_EXCLUSIVE;
    gpu->client = client_new(client->socket_path, client->may_start, client->timeout_ms);

    struct gpu_call call = {0};
    kcache_code code = gpu_call_end(&call, gpu->client ? gpu_call_begin(&call, gpu, CALL_PLAIN)
                                                       : error_no_memory());
    if (code == KCACHE_OK)
        *out = gpu;
    else
        kcache_gpu_close(gpu);
    return code;
}

/* Does nothing in a forked child, where the descriptors are closed and the state may be torn. */
void kcache_gpu_close(kcache_gpu *gpu) {
    if (!gpu || gpu->fork_count != fork_count())
        return;
    gpu_detach(gpu);
    queues_free(gpu);
    gpu_modules_free(gpu);
    host_buffers_free(gpu);
    heap_free(gpu);
    gpu_hang_up(&gpu->daemon);
    kcache_disconnect(gpu->client);
    kcache_error_free(gpu->loss);
    buffer_free(&gpu->output);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static kcache_error *take_output(kcache_gpu *gpu, char **text, size_t *size) {
    if (!text)
        return error_new(KCACHE_ERROR_INVALID, "kcache_gpu_take_output got a NULL text");
    if (gpu->mailbox)
        gpu_fetch_output(gpu);
    struct buffer taken = buffer_take(&gpu->output);
    if (!buffer_reserve(&taken, 0)) {
        buffer_free(&taken);
        return error_no_memory();
    }
    taken.data[taken.size] = '\0';
    *text = taken.data;
    if (size)
        *size = taken.size;
    return NULL;
}

kcache_code kcache_gpu_take_output(kcache_gpu *gpu, char **text, size_t *size) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin(&call, gpu, CALL_QUIET);
    return gpu_call_end(&call, error ? error : take_output(gpu, text, size));
}
