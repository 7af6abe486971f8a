#include "client/dropin/jitlink/lease.h"

#include <errno.h>
#include <poll.h>

#include "client/lib/base/deadline.h"
#include "proto/limits.h"
#include "proto/worker.h"

enum { SILENCE_PATIENCE_MS = 4000 };

/* Sends what is queued, and waits for the next frame. */
static int converse(struct channel *lease, struct frame *frame) {
    uint64_t deadline = deadline_in(SILENCE_PATIENCE_MS);
    int result = 0;
    while ((result = channel_flush(lease)) == 0 && (result = channel_next(lease, frame)) == 0) {
        struct pollfd watch = {lease->socket,
                               (short)(POLLIN | (channel_unsent(lease) > 0 ? POLLOUT : 0)), 0};
        int ready = poll(&watch, 1, deadline_remaining_ms(deadline));
        if (ready < 0 && errno == EINTR)
            continue;
        if (ready <= 0)
            return ready == 0 ? -ETIMEDOUT : -errno;
        if ((result = channel_fill(lease)) < 0)
            break;
        deadline = deadline_in(SILENCE_PATIENCE_MS);
    }
    return result < 0 ? result : 0;
}

int lease_begin(struct channel *lease, int socket) {
    struct frame frame = {0};
    channel_init(lease, socket, LIMIT_REPLY_BYTES, false);
    int result = channel_queue(lease, WORKER_CLAIM, 0, &empty_schema, NULL, -1);
    if (result == 0)
        result = converse(lease, &frame);
    return result == 0 && frame.type != WORKER_JOB ? -EBADMSG : result;
}

int lease_hand_in(struct channel *lease, struct span outcome) {
    struct frame frame;
    struct error_message refusal = {
        .code = FAILURE_LINK,
        .message = span_text("the link failed, printed a message, or is too large to store")};
    int result = outcome.size > 0
                     ? channel_queue_encoded(lease, WORKER_RESULT, 0, outcome)
                     : channel_queue(lease, MESSAGE_ERROR, 0, &error_schema, &refusal, -1);
    /* The daemon hangs up once it has the result. It takes a worker that leaves first for dead. */
    if (result == 0)
        result = converse(lease, &frame);
    return result == -ECONNRESET ? 0 : result;
}

void lease_end(struct channel *lease) {
    lease->socket = -1;
    channel_close(lease);
}
