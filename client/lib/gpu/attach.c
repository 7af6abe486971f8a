#include "client/lib/gpu/attach.h"

#include <sys/mman.h>

#include "client/lib/gpu/ask.h"
#include "client/lib/gpu/fork_guard.h"
#include "client/lib/gpu/heap.h"
#include "client/lib/gpu/hosts.h"
#include "client/lib/gpu/loaded.h"
#include "client/lib/gpu/output.h"
#include "client/lib/gpu/queue.h"

enum { MOST_TRIES = 8 };

void hang_up_on_daemon(kcache_gpu *gpu) {
    if (gpu->daemon)
        fork_guard_close(&gpu->daemon->channel.socket);
    connection_free(gpu->daemon);
    gpu->daemon = NULL;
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

void detach_and_avoid(struct call *call) {
    buffer_append(&call->avoided, span_of(&call->gpu->executor_id, sizeof(uint64_t)));
    detach(call->gpu);
}

static kcache_error *dial(struct call *call) {
    kcache_gpu *gpu = call->gpu;
    kcache_error *error = client_dial(gpu->client, true, call->deadline, &gpu->daemon);
    if (error || fork_guard_add(&gpu->daemon->channel.socket))
        return error;
    hang_up_on_daemon(gpu);
    return error_no_memory();
}

static kcache_error *ask_for_executor(struct call *call) {
    kcache_gpu *gpu = call->gpu;
    struct attach_message wish = {gpu->is_exclusive, buffer_span(&call->avoided)};
    struct attached_message attached;
    struct frame reply = {.fd = -1};
    kcache_error *error = gpu->daemon ? NULL : dial(call);
    if (error)
        return error;
    error = ask_on(call, &gpu->daemon->channel, gpu->daemon->next_id++,
                   (struct question){MESSAGE_ATTACH, &attach_schema, &wish, -1, true}, &reply);
    if (!error && (reply.type != MESSAGE_ATTACHED ||
                   wire_decode(reply.payload, &attached_schema, &attached) < 0)) {
        fork_guard_close(&reply.fd);
        return error_new(KCACHE_ERROR_PROTOCOL, "the daemon sent a malformed reply");
    }
    if (!error) {
        channel_init(&gpu->executor, reply.fd, LIMIT_REPLY_BYTES, true);
        gpu->executor_id = attached.executor;
    } else if (error->code != KCACHE_ERROR_LIMIT && error->code != KCACHE_ERROR_DRIVER) {
        hang_up_on_daemon(gpu); /* or the daemon may go on with the request */
    }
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
            detach_and_avoid(call);
        detach(call->gpu);
        if (error && !error_take_if(&error, ERROR_HUNG_UP))
            return error;
    }
    return error_new(KCACHE_ERROR_FAULT, "no executor stays up for this client; see kcached's log");
}
