/* What a client gets for frames that libkcache would never send. Other clients notice nothing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/raw_client.h"

static void assert_error(struct channel *channel, uint32_t id, enum failure code,
                         const char *part) {
    struct frame frame = raw_receive(channel);
    struct error_message error;
    assert_int_equal(frame.type, MESSAGE_ERROR);
    assert_int_equal(frame.id, id);
    assert_int_equal(wire_decode(frame.payload, &error_schema, &error), 0);
    assert_int_equal(error.code, code);
    assert_contains(error.message.data, part);
    if (id == 0)
        assert_int_equal(channel_receive(channel, &frame), -ECONNRESET);
}

static struct channel *send_bytes(const struct daemon *daemon, const char *bytes, size_t size) {
    struct channel *channel = raw_connect(daemon);
    assert_int_equal(fd_write_all(channel->socket, span_of(bytes, size)), 0);
    return channel;
}

/* Spelled out, so that a change to the encoding fails here rather than in a released client. */
TEST(version_one_is_fixed_byte_for_byte) {
    static const char request[] = "kc\1\0\1\0\0\0\x2a\0\0\0\x38\0\0\0"
                                  "\1\0\2\0\x15\0\0\0__global__ void k(){}\0\0\0"
                                  "\3\0\2\0\x0a\0\0\0compute_90\0\0\0\0\0\0";
    struct channel *channel = send_bytes(daemon_start("a", NULL), request, sizeof request - 1);
    struct frame reply = raw_receive(channel);
    assert_int_equal(reply.type, 64);
    assert_int_equal(reply.id, 0x2a);
    assert_memory_equal(reply.payload.data, "\1\0\2\0\x10\0\0\0", 8);
    assert_memory_equal(reply.payload.data + 32, "\2\0\1\0\x08\0\0\0\1\0\0\0\0\0\0\0", 16);
    assert_true(span_contains(reply.payload, ".entry _Z1kv"));
}

TEST(a_bad_frame_ends_its_connection_with_a_reason) {
    struct daemon *daemon = daemon_start("a", NULL);
    assert_error(send_bytes(daemon, "GET / HTTP/1.1\r\n", 16), 0, FAILURE_PROTOCOL, "malformed");
    assert_error(send_bytes(daemon, "kc\2\0\3\0\0\0\1\0\0\0\0\0\0\0", 16), 0, FAILURE_PROTOCOL,
                 "protocol version 1");
    WAIT_UNTIL(status_count(daemon, "clients") == 1);
}

/* A daemon, and a client of it whose compile waits for a header while others misbehave. */
struct bystander {
    struct daemon *daemon;
    struct channel *channel;
    struct frame question;
    size_t daemon_fd_count;
};

static struct bystander start_bystander(void) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct channel *channel = raw_connect(daemon);
    write_text("value.h", "#define VALUE 4242\n");
    raw_ask(channel, "#include \"value.h\"\n__global__ void k(int *p) { *p = VALUE; }", NULL);
    struct frame question = raw_receive(channel);
    assert_int_equal(question.type, MESSAGE_QUESTION);
    /* Only the worker's next word could change the count, and that waits for the answer. */
    WAIT_UNTIL(status_count(daemon, "clients") == 2);
    return (struct bystander){daemon, channel, question, open_fd_count(daemon->process->pid)};
}

static void assert_undisturbed(const struct bystander *bystander) {
    const struct daemon *daemon = bystander->daemon;
    WAIT_UNTIL(status_count(daemon, "clients") == 2);
    WAIT_UNTIL(open_fd_count(daemon->process->pid) == bystander->daemon_fd_count);
    raw_answer(bystander->channel, bystander->question);
    struct frame reply = raw_finish(bystander->channel).reply;
    assert_int_equal(reply.type, MESSAGE_MODULE);
    assert_true(span_contains(reply.payload, "4242"));
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(a_truncated_frame_ends_its_connection_only) {
    static const char request[] = "kc\1\0\1\0\0\0\1\0\0\0\x10\0\0\0\1\0\2\0\6\0\0\0int x;\0\0";
    static const size_t cuts[] = {1, FRAME_HEADER_BYTES - 1, FRAME_HEADER_BYTES,
                                  FRAME_HEADER_BYTES + 3, sizeof request - 2};
    struct bystander bystander = start_bystander();
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        struct frame frame;
        struct channel *half_closed = send_bytes(bystander.daemon, request, cuts[i]);
        struct channel *closed = send_bytes(bystander.daemon, request, cuts[i]);
        WAIT_UNTIL(status_count(bystander.daemon, "clients") == 4);
        channel_close(closed);
        assert_int_equal(shutdown(half_closed->socket, SHUT_WR), 0);
        assert_int_equal(channel_receive(half_closed, &frame), -ECONNRESET);
        WAIT_UNTIL(status_count(bystander.daemon, "clients") == 2);
    }
    assert_undisturbed(&bystander);
}

TEST(an_oversized_frame_ends_its_connection_only) {
    static const uint32_t sizes[] = {LIMIT_REQUEST_BYTES + 8, 1U << 31, UINT32_MAX};
    struct bystander bystander = start_bystander();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char header[] = "kc\1\0\1\0\0\0\1\0\0\0size";
        memcpy(header + FRAME_HEADER_BYTES - sizeof sizes[i], &sizes[i], sizeof sizes[i]);
        assert_error(send_bytes(bystander.daemon, header, FRAME_HEADER_BYTES), 0, FAILURE_LIMIT,
                     "64 MiB");
    }
    assert_undisturbed(&bystander);
}

enum { MOST_FDS_IN_A_MESSAGE = 253 }; /* Linux's bound */

/* Sends a STATUS that declares some descriptors, with `sent` copies of `fd`. */
static void send_with_fds(const struct channel *channel, uint8_t declared, int fd, size_t sent) {
    char frame[] = "kc\1\0\3\0\0\0\1\0\0\0\0\0\0\0";
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(MOST_FDS_IN_A_MESSAGE * sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sent * sizeof fd),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    frame[6] = (char)declared;
    for (size_t i = 0; i < sent; i++)
        memcpy(control.bytes + CMSG_LEN(i * sizeof fd), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){frame, FRAME_HEADER_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sent ? CMSG_SPACE(sent * sizeof fd) : 0};
    assert_int_equal(sendmsg(channel->socket, &message, MSG_NOSIGNAL), FRAME_HEADER_BYTES);
}

TEST(surplus_descriptors_end_their_connection_only) {
    static const struct {
        uint8_t declared, sent;
    } cases[] = {{0, 1},
                 {1, 1},
                 {1, 0},
                 {0, MOST_FDS_IN_A_MESSAGE},
                 {1, MOST_FDS_IN_A_MESSAGE},
                 {MOST_FDS_IN_A_MESSAGE, MOST_FDS_IN_A_MESSAGE}};
    struct bystander bystander = start_bystander();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int pipe_ends[2];
        struct channel *channel = raw_connect(bystander.daemon);
        assert_int_equal(pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK), 0);
        send_with_fds(channel, cases[i].declared, pipe_ends[1], cases[i].sent);
        fd_close(&pipe_ends[1]);
        assert_error(channel, 0, FAILURE_PROTOCOL, "malformed");
        WAIT_UNTIL(read(pipe_ends[0], &(char){0}, 1) == 0); /* no copy is open anywhere */
        fd_close(&pipe_ends[0]);
    }
    assert_undisturbed(&bystander);
}

TEST(what_a_later_release_may_send_is_refused_by_name) {
    struct channel *channel = raw_connect(daemon_start("a", NULL));
    channel_send(channel, 40, 1, &empty_schema, NULL);
    assert_error(channel, 1, FAILURE_PROTOCOL, "upgrade or restart kcached");
    channel_queue_encoded(channel, MESSAGE_COMPILE, 2,
                          span_of("\x63\0\1\0\x08\0\0\0\1\0\0\0\0\0\0\0", 16));
    channel_drain(channel);
    assert_error(channel, 2, FAILURE_PROTOCOL, "upgrade or restart kcached");
}

TEST(an_answer_out_of_turn_ends_the_connection) {
    struct channel *channel = raw_connect(daemon_start("a", NULL));
    raw_ask(channel, case_text("heavy/endless_templates.cu"), NULL);
    raw_answer_with(channel, (struct file_record){.state = FILE_ABSENT});
    assert_error(channel, 0, FAILURE_PROTOCOL, "out of turn");
}

TEST(open_requests_are_limited) {
    struct channel *channel = raw_connect(daemon_start("a", NULL));
    struct compile_message endless = {.source = span_text(case_text("heavy/endless_templates.cu")),
                                      .arch = span_text("sm_90")};
    for (uint32_t id = 1; id <= LIMIT_REQUESTS_IN_FLIGHT + 1; id++)
        channel_send(channel, MESSAGE_COMPILE, id, &compile_schema, &endless);
    assert_error(channel, LIMIT_REQUESTS_IN_FLIGHT + 1, FAILURE_LIMIT, "256 open requests");
}

TEST(a_client_that_never_reads_is_no_longer_listened_to) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct compile_message saxpy = {.source = span_text(case_text("saxpy.cu")),
                                    .name = span_text("k.cu"),
                                    .arch = span_text("sm_90")};
    enum { COUNT = 20000 };
    must_compile(daemon->client, request_for(saxpy.source.data, NULL));
    struct channel *flooder = raw_connect(daemon);
    for (uint32_t id = 1; id <= COUNT; id++)
        channel_queue(flooder, MESSAGE_COMPILE, id, &compile_schema, &saxpy, -1);
    for (int i = 0; i < 100; i++, nap())
        assert_int_equal(channel_flush(flooder), 0);
    assert_in_range(status_count(daemon, "hits"), 1, COUNT / 10);

    for (int received = 0; received < COUNT; received++) {
        assert_int_equal(channel_flush(flooder), 0);
        assert_int_equal(raw_receive(flooder).type, MESSAGE_MODULE);
    }
}

TEST(a_client_cannot_change_a_shared_module) {
    struct channel *channel = raw_connect(daemon_start("a", NULL));
    raw_ask(channel, "__device__ char table[200000] = {1};", NULL);
    CLEANUP(fd_close) int fd = raw_receive(channel).fd;
    assert_true(fd >= 0);
    assert_int_equal(pwrite(fd, "x", 1, 0), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
    assert_ptr_equal(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
}

TEST(mutated_requests_get_an_answer_or_a_hang_up) {
    struct daemon *daemon = daemon_start("a", NULL);
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    uint64_t seed = 2;
    wire_list_add(&options, span_text("-I /usr"));
    wire_list_add_message(&headers, &named_text_schema,
                          &(struct named_text){span_text("m.h"), span_text("\n")});
    /* No arch, so that none gets as far as the compiler. */
    struct compile_message message = {.source = span_text("int x;"),
                                      .options = buffer_span(&options),
                                      .headers = buffer_span(&headers)};
    for (int round = 0; round < 500; round++) {
        struct channel *channel = raw_connect(daemon);
        struct frame frame;
        channel_queue(channel, MESSAGE_COMPILE, 1, &compile_schema, &message, -1);
        unsigned char *bytes = (unsigned char *)channel->out.data;
        bytes[random_below(&seed, channel->out.size)] ^= 1U << random_below(&seed, 8);
        channel_drain(channel);
        shutdown(channel->socket, SHUT_WR);
        while (channel_receive(channel, &frame) == 0)
            assert_int_not_equal(frame.type, MESSAGE_MODULE);
        channel_close(channel);
    }
    must_compile(daemon->client, request_for(case_text("saxpy.cu"), NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(version_one_is_fixed_byte_for_byte),
        SCRATCH_TEST(a_bad_frame_ends_its_connection_with_a_reason),
        SCRATCH_TEST(a_truncated_frame_ends_its_connection_only),
        SCRATCH_TEST(an_oversized_frame_ends_its_connection_only),
        SCRATCH_TEST(surplus_descriptors_end_their_connection_only),
        SCRATCH_TEST(what_a_later_release_may_send_is_refused_by_name),
        SCRATCH_TEST(an_answer_out_of_turn_ends_the_connection),
        SCRATCH_TEST(open_requests_are_limited),
        SCRATCH_TEST(a_client_that_never_reads_is_no_longer_listened_to),
        SCRATCH_TEST(a_client_cannot_change_a_shared_module),
        SCRATCH_TEST(mutated_requests_get_an_answer_or_a_hang_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
