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

struct raw_reply raw_session_ask(struct raw_session *tenant, uint16_t type,
                                 const struct schema *schema, const void *message, int fd) {
    struct frame frame;
    assert_int_equal(channel_queue(tenant->executor, type, RAW_REQUEST_ID, schema, message, fd), 0);
    assert_int_equal(channel_drain(tenant->executor), 0);
    assert_int_equal(channel_receive(tenant->executor, &frame), 0);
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
    struct raw_session tenant = {.executor = malloc(sizeof *tenant.executor)};
    struct frame frame;
    require(tenant.executor);
    assert_int_equal(channel_send(to_daemon, MESSAGE_ATTACH, RAW_REQUEST_ID, &empty_schema, NULL),
                     0);
    assert_int_equal(channel_receive(to_daemon, &frame), 0);
    assert_int_equal(frame.type, MESSAGE_ATTACHED);
    channel_init(tenant.executor, frame.fd, LIMIT_REPLY_BYTES, true);
    at_end(close_channel, tenant.executor);
    tenant.mailbox = shared_memory_map(RAW_ASK(&tenant, LAUNCH_HELLO, -1, 0).fd,
                                       sizeof *tenant.mailbox, NULL, 0);
    tenant.queue = shared_memory_map(RAW_ASK(&tenant, LAUNCH_OPEN_QUEUE, -1, 0).fd,
                                     sizeof *tenant.queue, NULL, 0);
    require(tenant.mailbox && tenant.queue);
    return tenant;
}

const char *raw_session_run(struct raw_session *tenant, const void *command, size_t size) {
    struct queue_memory *queue = tenant->queue;
    queue->refusal = 0;
    ring_write(queue->ring, RING_BYTES, tenant->submitted, command, size);
    tenant->submitted += size;
    ring_submit(queue, tenant->submitted);
    ring_await_finish(queue, tenant->submitted, monotonic_us() + 100000, true);
    WAIT_UNTIL(queue->finished == tenant->submitted);
    return queue->refusal ? queue->refusal_text : "";
}
