#include "client/lib/gpu/attach.h"

#include <sys/mman.h>

#include "client/lib/base/fork_guard.h"
#include "client/lib/gpu/rpc.h"

enum { MOST_TRIES = 8 };

void gpu_hang_up(struct daemon_connection **daemon) {
    if (*daemon)
        fork_guard_close(&(*daemon)->channel.socket);
    daemon_connection_free(*daemon);
    *daemon = NULL;
}

void gpu_detach(kcache_gpu *gpu) {
    if (gpu->mailbox) {
        if (!call_is_in_forked_child()) /* the text is the parent's to take */
            gpu_fetch_output(gpu);
        munmap(gpu->mailbox, sizeof *gpu->mailbox);
    }
    gpu->mailbox = NULL;
    fork_guard_close(&gpu->executor.socket);
    channel_close(&gpu->executor);
    gpu->has_heap = false;
    for_each_loaded (loaded, gpu)
        loaded->is_in_executor = loaded->has_state = false;
}

static kcache_error *connect_to_daemon(struct gpu_call *call, struct daemon_connection **daemon) {
    kcache_error *error =
        daemon_connection_open(call->gpu->client, WAIT_ALWAYS, call->deadline, daemon);
    if (error || fork_guard_add(&(*daemon)->channel.socket))
        return error;
    gpu_hang_up(daemon);
    return error_no_memory();
}

kcache_error *gpu_request_executor(struct gpu_call *call, struct daemon_connection **daemon,
                                   int *socket, uint64_t *id) {
    struct attach_message message = {call->gpu->is_exclusive, vector_span(&call->avoided)};
    struct attached_message attached;
    struct frame reply = {.fd = -1};
    kcache_error *error = *daemon ? NULL : connect_to_daemon(call, daemon);
    if (!*daemon)
        return error;
    error = gpu_rpc_on(call, &(*daemon)->channel, (*daemon)->next_id++,
                       (struct gpu_request){MESSAGE_ATTACH, &attach_schema, &message, -1, true},
                       &reply);
    if (!error && (reply.type != MESSAGE_ATTACHED ||
                   wire_decode(reply.payload, &attached_schema, &attached) < 0)) {
        fork_guard_close(&reply.fd);
        return error_new(KCACHE_ERROR_PROTOCOL, "the daemon sent a malformed reply");
    }
    if (!error) {
        *socket = reply.fd;
        *id = attached.executor;
    } else if (error->code != KCACHE_ERROR_LIMIT && error->code != KCACHE_ERROR_DRIVER) {
        gpu_hang_up(daemon); /* cancels the request, which the daemon may still be serving */
    }
    return error;
}

static kcache_error *connect_executor(struct gpu_call *call) {
    kcache_gpu *gpu = call->gpu;
    int socket = -1;
    if (gpu->executor.socket >= 0)
        return NULL;
    kcache_error *error = gpu_request_executor(call, &gpu->daemon, &socket, &gpu->executor_id);
    if (!error)
        channel_init(&gpu->executor, socket, LIMIT_REPLY_BYTES, true);
    return error;
}

static kcache_error *greet(struct gpu_call *call) {
    kcache_gpu *gpu = call->gpu;
    struct gpu_reply reply;
    kcache_error *error = gpu_rpc_once(call, GPU_REQUEST(LAUNCH_HELLO, -1, true, 0), &reply);
    if (error)
        return error;
    gpu->slab_unit = reply.message.size;
    gpu->mailbox = gpu_reply_map(&reply, sizeof *gpu->mailbox);
    return gpu->mailbox ? NULL : error_no_memory();
}

static kcache_error *restore_memory(struct gpu_call *call) {
    kcache_error *error = NULL;
    for (size_t i = 0; !error && i < ranges_count(&call->gpu->slabs); i++) {
        const struct slab *slab = ranges_at(&call->gpu->slabs, i)->owner;
        struct gpu_request request = GPU_REQUEST(LAUNCH_IMPORT_SLAB, slab->fd, false,
                                                 .address = slab->address, .size = slab->size);
        error = gpu_rpc_once(call, request, NULL);
    }
    for (size_t i = 0; !error && i < ranges_count(&call->gpu->hosts); i++) {
        const struct host_buffer *host = ranges_at(&call->gpu->hosts, i)->owner;
        struct gpu_request request =
            GPU_REQUEST(LAUNCH_ADD_HOST, host->fd, false, .slot = host->slot, .size = host->size,
                        .is_returning = true);
        error = gpu_rpc_once(call, request, NULL);
    }
    return error;
}

/* Loads only the modules that unfinished launches need. The others are loaded at their next use. */
static kcache_error *restore_modules(struct gpu_call *call) {
    kcache_error *error = NULL;
    for (struct unfinished rest = {.gpu = call->gpu}; !error && unfinished_next(&rest);) {
        if (rest.module && !rest.module->is_in_executor)
            error = gpu_send_module(call, rest.module, false, gpu_rpc_once);
    }
    return error;
}

/* Opens the queue in the new executor, copies its contents, and maps it over the old memory. */
static kcache_error *restore_queue(struct gpu_call *call, kcache_queue *queue) {
    struct queue_memory *old = queue->memory;
    struct gpu_reply reply;
    uint64_t position = queue_finished(queue);
    struct gpu_request request = GPU_REQUEST(LAUNCH_OPEN_QUEUE, -1, true, .slot = queue->slot,
                                             .position = position, .is_returning = true);
    kcache_error *error = gpu_rpc_once(call, request, &reply);
    struct queue_memory *new = error ? NULL : gpu_reply_map(&reply, sizeof *new);
    if (!new)
        return error ? error : error_no_memory();
    new->timed_ns = old->timed_ns;
    new->refusal = old->refusal;
    memcpy(new->refusal_text, old->refusal_text, sizeof old->refusal_text);
    memcpy(new->ring, old->ring, sizeof old->ring);
    memcpy(new->staging, old->staging, sizeof old->staging);
    if (mremap(new, sizeof *new, sizeof *new, MREMAP_MAYMOVE | MREMAP_FIXED, old) != MAP_FAILED)
        return NULL;
    munmap(new, sizeof *new);
    return error_no_memory();
}

static kcache_error *restore_queues(struct gpu_call *call) {
    for_each_queue (queue, call->gpu) {
        kcache_error *error = restore_queue(call, queue);
        if (error)
            return error;
    }
    for_each_queue (queue, call->gpu)
        ring_submit(queue->memory, queue->submitted);
    return NULL;
}

kcache_error *gpu_attach(struct gpu_call *call) {
    /* The queues come last, so that their commands start only when no step can fail any more. */
    static kcache_error *(*const steps[])(struct gpu_call *) = {
        connect_executor, greet, restore_memory, restore_modules, restore_queues};
    assert(!call->gpu->mailbox);
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        kcache_error *error = NULL;
        for (size_t i = 0; !error && i < COUNT_OF(steps); i++)
            error = steps[i](call);
        if (!error)
            return NULL;
        if (error_take_if(&error, ERROR_ELSEWHERE))
            vector_push(&call->avoided, call->gpu->executor_id);
        gpu_detach(call->gpu);
        if (error && !error_take_if(&error, ERROR_HUNG_UP))
            return error;
    }
    return error_new(KCACHE_ERROR_FAULT, "no executor could keep this client; see kcached's log");
}
