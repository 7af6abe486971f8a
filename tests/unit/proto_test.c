/* The encoding, the channel and the escaping of text. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/channel.h"
#include "proto/messages.h"
#include "tests/support/check.h"
#include "util/text.h"

static struct span random_bytes(uint64_t *seed, char *room, size_t most) {
    size_t size = random_below(seed, most);
    for (size_t i = 0; i < size; i++)
        room[i] = (char)random_below(seed, 256);
    return span_of(room, size);
}

TEST(messages_survive_the_wire) {
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char rooms[2][40];
        SCOPED_BUFFER(encoded);
        struct error_message sent = {.code = (uint64_t)random_below(&seed, 3) << 62,
                                     .message = random_bytes(&seed, rooms[0], sizeof rooms[0]),
                                     .log = random_bytes(&seed, rooms[1], sizeof rooms[1])};
        struct error_message received;
        wire_encode(&encoded, &error_schema, &sent);
        assert_int_equal(wire_decode(buffer_span(&encoded), &error_schema, &received), 0);
        assert_int_equal(received.code, sent.code);
        assert_true(span_equal(received.message, sent.message) &&
                    span_equal(received.log, sent.log));
        assert_int_equal(received.log.data[received.log.size], '\0');
        assert_int_equal(encoded.size % 8, 0);
    }
}

TEST(damaged_messages_never_point_outside_their_bytes) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(encoded);
    uint64_t seed = 2;
    int refused = 0;
    wire_list_add(&options, span_text("-DONE"));
    wire_list_add(&options, span_text(""));
    wire_encode(
        &encoded, &compile_schema,
        &(struct compile_message){.source = span_text("source"), .options = buffer_span(&options)});
    for (int round = 0; round < 20000; round++) {
        size_t size = round % 2 ? encoded.size : 1 + random_below(&seed, encoded.size);
        char *damaged = malloc(size);
        require(damaged);
        memcpy(damaged, encoded.data, size);
        damaged[random_below(&seed, size)] = (char)random_below(&seed, 256);
        struct compile_message message;
        if (wire_decode(span_of(damaged, size), &compile_schema, &message) < 0) {
            refused++;
        } else {
            wire_for_each (option, message.options)
                assert_true(option.data >= damaged && option.data + option.size < damaged + size);
        }
        free(damaged);
    }
    assert_in_range(refused, 1000, 19000);
}

TEST(only_lenient_schemas_skip_unknown_fields) {
    struct span later = span_of("\1\0\2\0\2\0\0\0id\0\0\0\0\0\0\x63\0\1\0\x08\0\0\0abcdefgh", 32);
    struct report_message report;
    struct open_message open;
    assert_int_equal(wire_decode(later, &report_schema, &report), 0);
    assert_span_is(report.json, "id");
    assert_int_equal(wire_decode(later, &open_schema, &open), -ENOTSUP);
}

TEST(descriptors_arrive_with_their_own_frames) {
    enum { COUNT = 300 };
    static char filler[100000];
    struct channel sender, receiver;
    int ends[2], pipe_ends[2];
    uint64_t seed = 3;
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && pipe(pipe_ends) == 0);
    channel_init(&sender, ends[0], 0, false);
    channel_init(&receiver, ends[1], sizeof filler * 2, true);
    for (uint32_t id = 0; id < COUNT; id++) {
        struct report_message message = {
            span_of(filler, random_below(&seed, id % 7 ? 50 : sizeof filler))};
        assert_int_equal(channel_queue(&sender, MESSAGE_REPORT, id, &report_schema, &message,
                                       id % 3 ? -1 : pipe_ends[0]),
                         0);
    }
    for (uint32_t id = 0; id < COUNT;) {
        assert_int_equal(channel_flush(&sender), 0);
        assert_int_equal(channel_fill(&receiver), 0);
        for (struct frame frame; channel_next(&receiver, &frame) == 1; id++) {
            assert_int_equal(frame.id, id);
            assert_int_equal(frame.fd >= 0, id % 3 == 0);
            fd_close(&frame.fd);
        }
    }
    channel_close(&sender);
    assert_int_equal(channel_fill(&receiver), -ECONNRESET);
    channel_close(&receiver);
    fd_close(&pipe_ends[0]);
    fd_close(&pipe_ends[1]);
}

TEST(polling_in_vain_becomes_rare_and_comes_back) {
    struct spinner spinner = {0};
    for (int is_in_time = 0; is_in_time < 2; is_in_time++) {
        int polls = 0;
        for (int wait = 0; wait < 1000; wait++) {
            if (spinner_begin(&spinner) != 0) {
                polls++;
                spinner_end(&spinner, is_in_time);
            }
        }
        assert_in_range(polls, is_in_time ? 850 : 5, is_in_time ? 1000 : 20);
    }
}

TEST(text_is_escaped_for_where_it_goes) {
    static const char hostile[] =
        "a\"\\\n\t\0\x1b\x7f é\xc2\x9b\xff\xed\xa0\x80\xc0\xaf\xf0\x9f\x98\x80\xe2\x82";
    struct span text = span_of(hostile, sizeof hostile - 1);
    struct buffer out[3] = {0};
    SCOPED_BUFFER(turned);
    text_append_line(&turned, span_of((const char[]){'a', '\xe2', '\x80', '\xae'}, 4));
    assert_string_equal(buffer_text(&turned), "a\\xe2\\x80\\xae");
    text_append_json(&out[0], text);
    text_append_line(&out[1], text);
    text_append_lines(&out[2], text);
    assert_string_equal(buffer_text(&out[0]),
                        "\"a\\\"\\\\\\n\\u0009\\u0000\\u001b\\u007f é\\u009b\\ufffd\\ufffd\\ufffd"
                        "\\ufffd\\ufffd\\ufffd\xf0\x9f\x98\x80\\ufffd\\ufffd\"");
#define TAIL "\\x1b\\x7f é\\xc2\\x9b\\xff\\xed\\xa0\\x80\\xc0\\xaf\xf0\x9f\x98\x80\\xe2\\x82"
    assert_string_equal(buffer_text(&out[1]), "a\"\\\\x0a\\x09\\x00" TAIL);
    assert_string_equal(buffer_text(&out[2]), "a\"\\\n\t" TAIL);
    for (size_t i = 0; i < COUNT_OF(out); i++)
        buffer_free(&out[i]);
}

TEST(hex_is_read_in_either_case_and_nothing_else_is) {
    unsigned char bytes[2];
    assert_true(text_parse_hex("0aFf", bytes, 2));
    assert_memory_equal(bytes, "\x0a\xff", 2);
    for (const char *const *wrong = WORDS("", "0af", "0aff0", "0ag0", " aff"); *wrong; wrong++)
        assert_false(text_parse_hex(*wrong, bytes, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_survive_the_wire),
        cmocka_unit_test(damaged_messages_never_point_outside_their_bytes),
        cmocka_unit_test(only_lenient_schemas_skip_unknown_fields),
        cmocka_unit_test(descriptors_arrive_with_their_own_frames),
        cmocka_unit_test(polling_in_vain_becomes_rare_and_comes_back),
        cmocka_unit_test(text_is_escaped_for_where_it_goes),
        cmocka_unit_test(hex_is_read_in_either_case_and_nothing_else_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
