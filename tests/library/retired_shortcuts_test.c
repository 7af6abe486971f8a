/*
 * Releases 0.3 and 0.4 used two shortcuts that this one does not. Their clients and daemons are
 * still about, so each side is tried against a peer that uses them.
 */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/revalidation.h"
#include "tests/support/raw_client.h"

static bool send_module(struct channel *channel, uint16_t type, uint32_t id, const char *ptx) {
    SCOPED_BUFFER(body);
    wire_encode(&body, &module_body_schema, &(struct module_body){.ptx = span_text(ptx)});
    return channel_send(channel, type, id, &module_schema,
                        &(struct module_message){.id = span_text("0123456789abcdef"),
                                                 .origin = ORIGIN_MEMORY,
                                                 .body = buffer_span(&body),
                                                 .stamp_query = type == MESSAGE_OFFER ? id : 0}) ==
           0;
}

/*
 * Offers a module that holds if a.h is absent. If the client finds that so, the offer is the reply
 * and nothing follows it. Otherwise the client gets another module.
 */
static int be_old_daemon(const void *listener) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct channel channel;
    struct stamps_message answer;
    wire_list_add(&paths, span_text("a.h"));
    stamps_append(&stamps, FILE_ABSENT, span_text(""));
    struct key known = fast_hash_of(buffer_span(&stamps));
    channel_init(&channel, accept(*(const int *)listener, NULL, NULL), LIMIT_REQUEST_BYTES, false);
    bool is_well = true;
    for (struct frame frame; is_well && channel_receive(&channel, &frame) >= 0;) {
        if (frame.type == MESSAGE_COMPILE)
            is_well = channel_send(&channel, MESSAGE_STAMP_QUERY, frame.id, &stamp_query_schema,
                                   &(struct stamp_query_message){.number = frame.id,
                                                                 .paths = buffer_span(&paths),
                                                                 .known = BYTES_OF(known)}) == 0 &&
                      send_module(&channel, MESSAGE_OFFER, frame.id, "offered");
        else if (frame.type == MESSAGE_STAMPS)
            is_well =
                wire_decode(frame.payload, &stamps_schema, &answer) == 0 &&
                (answer.are_known || send_module(&channel, MESSAGE_MODULE, frame.id, "later"));
    }
    channel_close(&channel);
    return !is_well;
}

TEST(an_old_daemons_offer_is_taken_only_if_its_files_are_unchanged) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", scratch_path("old.sock"));
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    require(listen(listener, 1) == 0);
    process_fork(be_old_daemon, &listener);
    close(listener);
    kcache_client *client = client_for(scratch_path("old.sock"), 0);
    kcache_request request = request_for("__global__ void k() {}", NULL);
    assert_span_is(output_of(must_compile(client, request), KCACHE_OUTPUT_PTX), "offered");
    write_text("a.h", "");
    assert_span_is(output_of(must_compile(client, request), KCACHE_OUTPUT_PTX), "later");
}

/* The batch header of those releases, with its guess at the paths and stamps of the manifest. */
struct old_header {
    uint64_t first_id, last_id;
    struct span paths, stamps;
};

// clang-format off
SCHEMA(old_header, LENIENT,
       FIELD(old_header, 2, NUMBER, first_id),
       FIELD(old_header, 3, NUMBER, last_id),
       FIELD(old_header, 4, LIST, paths),
       FIELD(old_header, 5, BYTES, stamps));
// clang-format on

TEST(an_old_clients_guess_at_the_manifest_is_ignored_and_it_is_served) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    const char *source = "#include \"a.h\"\n__global__ void k(int *p) { *p = V; }";
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("a.h", "#define V 7001\n");
    must_compile(daemon->client, request_for(source, NULL));
    wire_list_add(&paths, span_text("a.h"));
    stamps_append(&stamps, FILE_ABSENT, span_text(""));

    struct channel *channel = raw_connect(daemon);
    struct old_header header = {RAW_REQUEST_ID, RAW_REQUEST_ID, buffer_span(&paths),
                                buffer_span(&stamps)};
    assert_int_equal(channel_send(channel, MESSAGE_BATCH_HEADER, 1, &old_header_schema, &header),
                     0);
    raw_ask(channel, source, NULL);
    struct frame frame;
    struct stamp_query_message query;
    while ((frame = raw_receive(channel)).type != MESSAGE_MODULE) {
        if (frame.type == MESSAGE_QUESTION) {
            raw_answer(channel, frame);
            continue;
        }
        assert_int_equal(frame.type, MESSAGE_STAMP_QUERY);
        assert_int_equal(wire_decode(frame.payload, &stamp_query_schema, &query), 0);
        if (query.stamps.size == 0)
            channel_send(channel, MESSAGE_STAMPS, frame.id, &stamps_schema,
                         &(struct stamps_message){0});
    }
    struct module_message module;
    assert_int_equal(wire_decode(frame.payload, &module_schema, &module), 0);
    assert_int_equal(module.origin, ORIGIN_MEMORY);
    assert_true(span_contains(module.body, "7001"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_old_daemons_offer_is_taken_only_if_its_files_are_unchanged),
        SCRATCH_TEST(an_old_clients_guess_at_the_manifest_is_ignored_and_it_is_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
