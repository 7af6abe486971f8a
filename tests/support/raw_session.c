#include "tests/support/raw_session.h"

#include <stdlib.h>

#include "proto/limits.h"

static void close_channel(void *channel) {
    channel_close(channel);
    free(channel);
}

static void close_fd(void *fd) {
    fd_close(fd);
    free(fd);
}

struct raw_reply raw_session_ask(struct raw_session *session, uint16_t type,
                                 const struct schema *schema, const void *message, int fd) {
    struct frame frame;
    assert_int_equal(channel_queue(session->executor, type, RAW_REQUEST_ID, schema, message, fd),
                     0);
    assert_int_equal(channel_drain(session->executor), 0);
    assert_int_equal(channel_receive(session->executor, &frame), 0);
    int *kept = malloc(sizeof *kept);
    require(kept);
    *kept = frame.fd;
    struct raw_reply reply = {.fd = *(int *)at_end(close_fd, kept)};
    assert_int_equal(frame.type == MESSAGE_ERROR
                         ? wire_decode(frame.payload, &error_schema, &reply.error)
                         : wire_decode(frame.payload, &resource_schema, &reply.message),
                     0);
    return reply;
}

struct raw_session raw_session_open(const struct daemon *daemon) {
    struct channel *to_daemon = raw_connect(daemon);
    struct raw_session session = {.executor = malloc(sizeof *session.executor)};
    struct frame frame;
    require(session.executor);
    assert_int_equal(channel_send(to_daemon, MESSAGE_ATTACH, RAW_REQUEST_ID, &empty_schema, NULL),
                     0);
    assert_int_equal(channel_receive(to_daemon, &frame), 0);
    assert_int_equal(frame.type, MESSAGE_ATTACHED);
    channel_init(session.executor, frame.fd, LIMIT_REPLY_BYTES, true);
    at_end(close_channel, session.executor);
    session.mailbox = shared_memory_map(RAW_ASK(&session, LAUNCH_HELLO, -1, 0).fd,
                                        sizeof *session.mailbox, NULL, 0);
    session.queue = shared_memory_map(RAW_ASK(&session, LAUNCH_OPEN_QUEUE, -1, 0).fd,
                                      sizeof *session.queue, NULL, 0);
    require(session.mailbox && session.queue);
    return session;
}

const char *raw_session_run(struct raw_session *session, const void *command, size_t size) {
    struct queue_memory *queue = session->queue;
    queue->refusal = 0;
    ring_write(queue->ring, RING_BYTES, session->submitted, command, size);
    session->submitted += size;
    ring_submit(queue, session->submitted);
    ring_await_finish(queue, session->submitted, monotonic_us() + 100000, true);
    WAIT_UNTIL(queue->finished == session->submitted);
    return queue->refusal ? queue->refusal_text : "";
}
