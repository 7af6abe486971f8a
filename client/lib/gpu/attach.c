#include "client/lib/gpu/attach.h"

#include <sys/mman.h>

#include "client/lib/gpu/executor_loss.h"
#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/heap.h"
#include "client/lib/gpu/host_buffers.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/output.h"
#include "client/lib/gpu/queue.h"
#include "client/lib/gpu/rpc.h"

enum { MOST_TRIES = 8 };

static void hang_up(struct connection **daemon) {
    if (*daemon)
        fork_guard_close(&(*daemon)->channel.socket);
    connection_free(*daemon);
    *daemon = NULL;
}

void hang_up_on_daemon(kcache_gpu *gpu) {
    hang_up(&gpu->daemon);
}

void detach(kcache_gpu *gpu) {
    if (gpu->mailbox) {
        output_fetch(gpu);
        munmap(gpu->mailbox, sizeof *gpu->mailbox);
    }
    gpu->mailbox = NULL;
    fork_guard_close(&gpu->executor.socket);
    channel_close(&gpu->executor);
    loaded_forget_executor(gpu);
}

static void avoid_present_executor(struct call *call) {
    buffer_append(&call->avoided, span_of(&call->gpu->executor_id, sizeof(uint64_t)));
}

static kcache_error *dial(struct call *call, struct connection **daemon) {
    kcache_error *error = client_dial(call->gpu->client, PATIENCE_ALWAYS, call->deadline, daemon);
    if (error || fork_guard_add(&(*daemon)->channel.socket))
        return error;
    hang_up(daemon);
    return error_no_memory();
}

struct place {
    int socket;
    uint64_t executor_id;
};

static kcache_error *ask_for_place(struct call *call, struct connection **daemon,
                                   struct place *place) {
    struct attach_message wish = {call->gpu->is_exclusive, buffer_span(&call->avoided)};
    struct attached_message attached;
    struct frame reply = {.fd = -1};
    kcache_error *error = *daemon ? NULL : dial(call, daemon);
    if (!*daemon)
        return error;
    error = ask_on(call, &(*daemon)->channel, (*daemon)->next_id++,
                   (struct question){MESSAGE_ATTACH, &attach_schema, &wish, -1, true}, &reply);
    if (!error && (reply.type != MESSAGE_ATTACHED ||
                   wire_decode(reply.payload, &attached_schema, &attached) < 0)) {
        fork_guard_close(&reply.fd);
        return error_new(KCACHE_ERROR_PROTOCOL, "the daemon sent a malformed reply");
    }
    if (!error)
        *place = (struct place){reply.fd, attached.executor};
    else if (error->code != KCACHE_ERROR_LIMIT && error->code != KCACHE_ERROR_DRIVER)
        hang_up(daemon); /* or the daemon may go on with the request */
    return error;
}

static void take_place(kcache_gpu *gpu, struct place place) {
    channel_init(&gpu->executor, place.socket, LIMIT_REPLY_BYTES, true);
    gpu->executor_id = place.executor_id;
}

static kcache_error *ask_for_executor(struct call *call) {
    struct place place = {.socket = -1};
    if (call->gpu->executor.socket >= 0)
        return NULL;
    kcache_error *error = ask_for_place(call, &call->gpu->daemon, &place);
    if (!error)
        take_place(call->gpu, place);
    return error;
}

static kcache_error *greet(struct call *call) {
    kcache_gpu *gpu = call->gpu;
    struct answer answer;
    kcache_error *error = ask_once(call, QUESTION(LAUNCH_HELLO, true, 0), &answer);
    if (error)
        return error;
    gpu->slab_unit = answer.message.size;
    gpu->mailbox = shared_memory_map(answer.fd, sizeof *gpu->mailbox, NULL, 0);
    fork_guard_close(&answer.fd);
    return gpu->mailbox ? NULL : error_no_memory();
}

kcache_error *attach(struct call *call) {
    /* The last one starts the queues, and only once nothing can fail any more. */
    static kcache_error *(*const steps[])(struct call *) = {
        ask_for_executor, greet, heap_restore, hosts_restore, loaded_restore, queues_restore};
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        kcache_error *error = NULL;
        for (size_t i = 0; !error && i < COUNT_OF(steps); i++)
            error = steps[i](call);
        if (!error)
            return NULL;
        if (error_take_if(&error, ERROR_ELSEWHERE))
            avoid_present_executor(call);
        detach(call->gpu);
        if (error && !error_take_if(&error, ERROR_HUNG_UP))
            return error;
    }
    return error_new(KCACHE_ERROR_FAULT, "no executor stays up for this client; see kcached's log");
}

/* On a second connection, as the first would be answered only when its place had been given up. */
kcache_error *move_elsewhere(struct call *call) {
    kcache_gpu *gpu = call->gpu;
    struct connection *daemon = NULL;
    struct place place = {.socket = -1};
    avoid_present_executor(call);
    kcache_error *error = ask_for_place(call, &daemon, &place);
    if (error) {
        hang_up(&daemon);
        call->avoided.size = 0;
        error_take_if(&error, ERROR_HUNG_UP);
        return error;
    }
    loss_notice(gpu, true);
    detach(gpu);
    hang_up(&gpu->daemon);
    gpu->daemon = daemon;
    take_place(gpu, place);
    return call_check(call, false);
}
