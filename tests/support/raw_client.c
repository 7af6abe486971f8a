#include "tests/support/raw_client.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "client/lib/files/files.h"
#include "proto/limits.h"
#include "proto/locations.h"
#include "proto/worker.h"

static void free_channel(void *channel) {
    channel_close(channel);
    free(channel);
}

struct channel *raw_connect(const struct daemon *daemon) {
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(socket_address(daemon->socket, &address));
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    struct channel *channel = malloc(sizeof *channel);
    require(channel);
    channel_init(channel, fd, LIMIT_REPLY_BYTES, true);
    return at_end(free_channel, channel);
}

void raw_ask(struct channel *channel, const char *source, const char *const *options) {
    SCOPED_BUFFER(list);
    for (; options && *options; options++)
        wire_list_add(&list, span_text(*options));
    struct compile_message message = {.source = span_text(source),
                                      .name = span_text("k.cu"),
                                      .arch = span_text("sm_90"),
                                      .options = buffer_span(&list)};
    assert_int_equal(
        channel_send(channel, MESSAGE_COMPILE, RAW_REQUEST_ID, &compile_schema, &message), 0);
}

struct frame raw_receive(struct channel *channel) {
    struct frame frame;
    assert_int_equal(channel_receive(channel, &frame), 0);
    return frame;
}

static void send_files(struct channel *channel, const struct buffer *files) {
    assert_int_equal(channel_send(channel, MESSAGE_FILES, RAW_REQUEST_ID, &files_schema,
                                  &(struct files_message){buffer_span(files)}),
                     0);
}

static struct question_message read_question(struct frame frame) {
    struct question_message question;
    assert_int_equal(frame.type, MESSAGE_QUESTION);
    assert_int_equal(wire_decode(frame.payload, &question_schema, &question), 0);
    return question;
}

void raw_answer(struct channel *channel, struct frame frame) {
    SCOPED_BUFFER(files);
    struct question_message question = read_question(frame);
    files_answer(&(struct files){0}, &question, &files);
    send_files(channel, &files);
}

void raw_answer_with(struct channel *channel, struct file_record file) {
    SCOPED_BUFFER(files);
    wire_list_add_message(&files, &file_schema, &file);
    send_files(channel, &files);
}

struct transcript raw_finish(struct channel *channel) {
    SCOPED_BUFFER(paths);
    struct transcript transcript = {0};
    for (; (transcript.reply = raw_receive(channel)).type == MESSAGE_QUESTION;
         transcript.questions++) {
        struct question_message question = read_question(transcript.reply);
        wire_for_each (path, question.paths)
            buffer_printf(&paths, "%s%s\n", question.wants_contents ? "+" : "", path.data);
        raw_answer(channel, transcript.reply);
    }
    transcript.paths = text("%s", buffer_text(&paths));
    return transcript;
}

struct frame raw_ask_with_nvrtc(struct channel *channel, const char *id) {
    struct compile_message message = {.source = span_text("__global__ void k() {}"),
                                      .flags = COMPILE_RAW,
                                      .nvrtc_id = span_text(id)};
    assert_int_equal(
        channel_send(channel, MESSAGE_COMPILE, RAW_REQUEST_ID, &compile_schema, &message), 0);
    return raw_receive(channel);
}

void raw_upload(struct frame lease, const char *ptx) {
    CLEANUP(channel_close) struct channel worker;
    assert_int_equal(lease.type, MESSAGE_LEASE);
    channel_init(&worker, lease.fd, LIMIT_REQUEST_BYTES, false);
    assert_int_equal(channel_send(&worker, WORKER_CLAIM, 0, &empty_schema, NULL), 0);
    assert_int_equal(raw_receive(&worker).type, WORKER_JOB);
    assert_int_equal(channel_send(&worker, WORKER_RESULT, 0, &module_body_schema,
                                  &(struct module_body){.ptx = span_text(ptx)}),
                     0);
    assert_int_not_equal(channel_receive(&worker, &lease), 0);
}
