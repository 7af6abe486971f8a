/* Requests on a socket, one at a time and with the gpu locked, to the daemon or the executor. */
#pragma once

#include "client/lib/gpu/gpu.h"

struct gpu_request {
    uint16_t type;
    const struct schema *schema;
    const void *message;
    int fd; /* sent with the request, or -1 */
    bool expects_fd;
};

#define GPU_REQUEST(type, fd, expects_fd, ...)                                                     \
    ((struct gpu_request){type, &resource_schema, &(struct resource_message){__VA_ARGS__}, fd,     \
                          expects_fd})

/* The spans last until the channel's next use. Close `fd` with fork_guard_close. */
struct gpu_reply {
    struct resource_message message;
    int fd;
};

/* Sends a request and waits for its reply. Fails with ERROR_HUNG_UP if the peer is gone. */
kcache_error *gpu_rpc_on(const struct gpu_call *call, struct channel *channel, uint32_t id,
                         struct gpu_request request, struct frame *reply);

/* The same for the present executor. `reply` may be NULL. */
kcache_error *gpu_rpc_once(struct gpu_call *call, struct gpu_request request,
                           struct gpu_reply *reply);

/* Releases a resource. Errors are ignored, since an executor that is gone holds nothing. */
void gpu_notify(struct gpu_call *call, struct gpu_request request);

/* Has the executor load a module. `rpc` is gpu_rpc_once while attaching, and gpu_rpc otherwise. */
typedef kcache_error *gpu_rpc_function(struct gpu_call *, struct gpu_request, struct gpu_reply *);
kcache_error *gpu_send_module(struct gpu_call *call, struct gpu_module *loaded,
                              bool needs_own_instance, gpu_rpc_function *rpc);

/* Maps the memory in a reply, and closes the descriptor. Returns NULL on failure. */
void *gpu_reply_map(struct gpu_reply *reply, size_t size);
