#include "client/lib/gpu/rpc.h"

#include <errno.h>
#include <poll.h>

#include "client/lib/gpu/executor_loss.h"
#include "client/lib/gpu/fork_guard.h"
#include "client/lib/silence.h"

enum { MOST_TRIES = 5 };

static int move_bytes(struct channel *channel, uint64_t deadline) {
    int result = channel_flush(channel);
    bool has_more = result == 0 && channel_unsent(channel) > 0;
    if (result < 0 && result != -EPIPE) /* the peer may have said why it hung up */
        return result;
    result = has_more ? 0 : channel_fill_spinning(channel);
    if (result != 0)
        return result < 0 ? result : 0;
    struct pollfd watch = {channel->socket, (short)(POLLIN | (has_more ? POLLOUT : 0)), 0};
    result = poll(&watch, 1, deadline_remaining_ms(deadline));
    if (result <= 0)
        return result == 0 ? -ETIMEDOUT : errno == EINTR ? 0 : -errno;
    return watch.revents & ~POLLOUT ? channel_fill(channel) : 0;
}

/* An executor needs its daemon to open a device, so a wait for either watches the daemon. */
static int watch_daemon(struct silence *silence, struct channel *daemon, bool is_asked) {
    struct frame frame;
    if (!is_asked && channel_fill(daemon) < 0) { /* a daemon that is gone holds nobody up */
        silence->period_ends = NO_DEADLINE;
        return 0;
    }
    while (!is_asked && channel_next(daemon, &frame) > 0) {
        fd_close(&frame.fd);
        silence_note_life(silence);
    }
    int result = silence_end_period(silence, daemon);
    if (result == 0)
        channel_flush(daemon);
    return result;
}

/* Passes over the replies to pings, and to requests that timed out. */
static int await_reply(const struct call *call, struct channel *channel, uint32_t id,
                       struct frame *reply) {
    kcache_gpu *gpu = call->gpu;
    struct channel *daemon = channel != &gpu->executor ? channel
                             : gpu->daemon             ? &gpu->daemon->channel
                                                       : NULL;
    struct silence silence = silence_begin(gpu->client);
    for (;;) {
        int result = channel_next(channel, reply);
        if (result > 0 && channel == daemon)
            silence_note_life(&silence);
        if (result > 0 && (reply->id == id || reply->id == 0))
            return 0;
        if (result > 0)
            fd_close(&reply->fd);
        else if (result == 0)
            result =
                move_bytes(channel, deadline_earlier(call->deadline,
                                                     daemon ? silence.period_ends : NO_DEADLINE));
        if (result == -ETIMEDOUT && daemon && deadline_remaining_ms(call->deadline) != 0)
            result = watch_daemon(&silence, daemon, channel == daemon);
        if (result < 0)
            return result;
    }
}

kcache_error *ask_on(const struct call *call, struct channel *channel, uint32_t id,
                     struct question question, struct frame *reply) {
    int result =
        channel_queue(channel, question.type, id, question.schema, question.message, question.fd);
    if (result == 0)
        result = await_reply(call, channel, id, reply);
    if (result == -ETIME)
        return silence_error(call->gpu->client);
    if (result == -ETIMEDOUT)
        return call_timed_out(call, "the executor");
    if (result == -ENOMEM)
        return error_no_memory();
    if (result == -EMFILE)
        return error_no_descriptors();
    if (result < 0)
        return error_new(ERROR_HUNG_UP, "hung up");
    if (!question.expects_fd || reply->type == MESSAGE_ERROR)
        fd_close(&reply->fd);
    if (reply->type == MESSAGE_ERROR)
        return error_from_message(reply->payload);
    return !question.expects_fd || fork_guard_add(&reply->fd) ? NULL : error_no_descriptors();
}

/* The executor will yet do it, and hold for good what this side never hears of. */
static void take_back(kcache_gpu *gpu, struct question question) {
    uint16_t opposite = question.type == LAUNCH_CREATE_SLAB  ? LAUNCH_FREE_SLAB
                        : question.type == LAUNCH_ADD_HOST   ? LAUNCH_REMOVE_HOST
                        : question.type == LAUNCH_OPEN_QUEUE ? LAUNCH_CLOSE_QUEUE
                                                             : 0;
    if (!opposite)
        return;
    struct resource_message message = {
        .slot = ((const struct resource_message *)question.message)->slot,
        .request_id = gpu->last_request};
    if (channel_queue(&gpu->executor, opposite, gpu->last_request, &resource_schema, &message,
                      -1) == 0)
        channel_flush(&gpu->executor);
}

kcache_error *ask_once(struct call *call, struct question question, struct answer *answer) {
    kcache_gpu *gpu = call->gpu;
    struct frame reply = {.fd = -1};
    struct answer unwanted;
    answer = answer ? answer : &unwanted;
    *answer = (struct answer){.fd = -1};
    gpu->last_request = gpu->last_request % UINT32_MAX + 1;
    kcache_error *error = ask_on(call, &gpu->executor, gpu->last_request, question, &reply);
    if (error && error->code == KCACHE_ERROR_TIMEOUT)
        take_back(gpu, question);
    if (error)
        return error;
    if (reply.type == LAUNCH_DONE &&
        wire_decode(reply.payload, &resource_schema, &answer->message) == 0) {
        answer->fd = reply.fd;
        return NULL;
    }
    fork_guard_close(&reply.fd);
    return error_new(KCACHE_ERROR_PROTOCOL, "the executor sent a malformed reply");
}

kcache_error *ask(struct call *call, struct question question, struct answer *answer) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        kcache_error *error = call_check(call, false);
        if (!error)
            error = ask_once(call, question, answer);
        if (!error_take_if(&error, ERROR_HUNG_UP))
            return error;
        loss_record(call->gpu, tries > 0);
    }
    return error_new(KCACHE_ERROR_FAULT, "one executor after another leaves; see kcached's log");
}

void tell(struct call *call, struct question question) {
    if (call->gpu->mailbox)
        kcache_error_free(ask_once(call, question, NULL));
}
