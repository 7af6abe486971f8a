#include "client/lib/gpu/rpc.h"

#include <errno.h>

#include "client/lib/base/fork_guard.h"
#include "client/lib/watchdog.h"

static int pump_channel(struct channel *channel, uint64_t deadline) {
    int result = channel_flush(channel);
    bool has_more = result == 0 && channel_unsent(channel) > 0;
    if (result < 0 && result != -EPIPE) /* after EPIPE, the peer's reason may still be unread */
        return result;
    if (call_is_interrupted()) /* the request is still sent, as it may release something */
        return -EINTR;
    result = has_more ? 0 : channel_fill_spinning(channel);
    if (result != 0)
        return result < 0 ? result : 0;
    struct pollfd watch = {channel->socket, (short)(POLLIN | (has_more ? POLLOUT : 0)), 0};
    result = interruptible_poll(&watch, deadline);
    if (result <= 0)
        return result == 0 ? -ETIMEDOUT : result;
    return watch.revents & ~POLLOUT ? channel_fill(channel) : 0;
}

/* Pings the daemon, even during a wait for the executor, which needs it to open devices. */
static int watch_daemon(struct watchdog *watchdog, struct channel *daemon, bool is_asked) {
    struct frame frame;
    if (!is_asked && channel_fill(daemon) < 0) { /* a dead daemon blocks nothing */
        watchdog->period_ends = NO_DEADLINE;
        return 0;
    }
    while (!is_asked && channel_next(daemon, &frame) > 0) {
        fd_close(&frame.fd);
        watchdog_reset(watchdog);
    }
    int result = watchdog_end_period(watchdog, daemon);
    if (result == 0)
        channel_flush(daemon);
    return result;
}

/* Skips the replies to pings, and to earlier requests that timed out or were interrupted. */
static int await_reply(const struct gpu_call *call, struct channel *channel, uint32_t id,
                       struct frame *reply) {
    kcache_gpu *gpu = call->gpu;
    struct channel *daemon = channel != &gpu->executor ? channel
                             : gpu->daemon             ? &gpu->daemon->channel
                                                       : NULL;
    struct watchdog watchdog = watchdog_begin(gpu->client);
    for (;;) {
        int result = channel_next(channel, reply);
        if (result > 0 && channel == daemon)
            watchdog_reset(&watchdog);
        if (result > 0 && (reply->id == id || reply->id == 0))
            return 0;
        if (result > 0)
            fd_close(&reply->fd);
        else if (result == 0)
            result =
                pump_channel(channel, deadline_earlier(call->deadline, daemon ? watchdog.period_ends
                                                                              : NO_DEADLINE));
        if (result == -ETIMEDOUT && daemon && deadline_remaining_ms(call->deadline) != 0)
            result = watch_daemon(&watchdog, daemon, channel == daemon);
        if (result < 0)
            return result;
    }
}

kcache_error *gpu_rpc_on(const struct gpu_call *call, struct channel *channel, uint32_t id,
                         struct gpu_request request, struct frame *reply) {
    if (call_is_in_forked_child())
        return error_interrupted();
    int result =
        channel_queue(channel, request.type, id, request.schema, request.message, request.fd);
    if (result == 0)
        result = await_reply(call, channel, id, reply);
    if (result == -EINTR)
        return error_interrupted();
    if (result == -ETIME)
        return watchdog_error(call->gpu->client);
    if (result == -ETIMEDOUT)
        return gpu_call_timed_out(call, "the executor");
    if (result == -ENOMEM)
        return error_no_memory();
    if (result == -EMFILE)
        return error_no_descriptors();
    if (result < 0)
        return error_new(ERROR_HUNG_UP, "hung up");
    if (!request.expects_fd || reply->type == MESSAGE_ERROR)
        fd_close(&reply->fd);
    if (reply->type == MESSAGE_ERROR)
        return error_from_message(reply->payload);
    return !request.expects_fd || fork_guard_add(&reply->fd) ? NULL : error_no_descriptors();
}

/* Undoes a request that was given up, or the executor would keep a resource that we never hear of.
 */
static void undo_request(kcache_gpu *gpu, struct gpu_request request) {
    uint16_t opposite = request.type == LAUNCH_CREATE_SLAB  ? LAUNCH_FREE_SLAB
                        : request.type == LAUNCH_ADD_HOST   ? LAUNCH_REMOVE_HOST
                        : request.type == LAUNCH_OPEN_QUEUE ? LAUNCH_CLOSE_QUEUE
                                                            : 0;
    if (!opposite || call_is_in_forked_child())
        return;
    const struct resource_message *sent = request.message;
    struct resource_message message = {.slot = sent->slot, .request_id = gpu->last_request};
    if (channel_queue(&gpu->executor, opposite, gpu->last_request, &resource_schema, &message,
                      -1) == 0)
        channel_flush(&gpu->executor);
}

kcache_error *gpu_rpc_once(struct gpu_call *call, struct gpu_request request,
                           struct gpu_reply *reply) {
    kcache_gpu *gpu = call->gpu;
    struct frame frame = {.fd = -1};
    struct gpu_reply unwanted;
    reply = reply ? reply : &unwanted;
    *reply = (struct gpu_reply){.fd = -1};
    gpu->last_request = gpu->last_request % UINT32_MAX + 1;
    kcache_error *error = gpu_rpc_on(call, &gpu->executor, gpu->last_request, request, &frame);
    if (error && (error->code == KCACHE_ERROR_TIMEOUT || error->code == KCACHE_ERROR_INTERRUPTED))
        undo_request(gpu, request);
    if (error)
        return error;
    if (frame.type == LAUNCH_DONE &&
        wire_decode(frame.payload, &resource_schema, &reply->message) == 0) {
        reply->fd = frame.fd;
        return NULL;
    }
    fork_guard_close(&frame.fd);
    return error_new(KCACHE_ERROR_PROTOCOL, "the executor sent a malformed reply");
}

void gpu_notify(struct gpu_call *call, struct gpu_request request) {
    if (call->gpu->mailbox)
        kcache_error_free(gpu_rpc_once(call, request, NULL));
}

kcache_error *gpu_send_module(struct gpu_call *call, struct gpu_module *loaded,
                              bool needs_own_instance, gpu_rpc_function *rpc) {
    const kcache_module *module = loaded->module;
    struct gpu_reply reply;
    struct global_record global;
    struct load_message load = {.slot = loaded->slot,
                                .image = module_image(module),
                                .kernels = module->body.kernels,
                                .is_shared = !loaded->is_mutable && !needs_own_instance};
    for (struct span rest = module->body.globals;
         wire_list_next_message(&rest, &global_schema, &global);)
        load.variable_bytes += global.size;
    kcache_error *error =
        rpc(call, (struct gpu_request){LAUNCH_LOAD, &load_schema, &load, -1, false}, &reply);
    if (error)
        return error;
    for (size_t i = 0; i < module->kernel_count; i++) {
        if (!wire_list_next_message(&reply.message.bounds, &bounds_schema, &loaded->bounds[i]))
            return error_new(KCACHE_ERROR_PROTOCOL, "the executor sent a malformed reply");
    }
    loaded->is_in_executor = true;
    loaded->is_shared = load.is_shared;
    return NULL;
}

void *gpu_reply_map(struct gpu_reply *reply, size_t size) {
    void *memory = shared_memory_map(reply->fd, size, NULL, 0);
    fork_guard_close(&reply->fd);
    return memory;
}
