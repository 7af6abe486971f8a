/* A user who floods, stalls or never reads is refused by name, and another user notices nothing. */
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/manage.h"
#include "tests/support/raw_client.h"

enum { GREEDY = 61001, MODEST = 61002 };

static long own_use(kcache_client *client, const char *name) {
    return json_number(cJSON_GetObjectItem(status_of(client), "own_use"), name);
}

static void assert_refused(struct channel *channel, uint32_t id, const char *sentence) {
    struct frame frame = raw_receive(channel);
    struct error_message error;
    assert_int_equal(frame.type, MESSAGE_ERROR);
    assert_int_equal(frame.id, id);
    assert_int_equal(wire_decode(frame.payload, &error_schema, &error), 0);
    assert_int_equal(error.code, FAILURE_LIMIT);
    assert_contains(error.message.data, sentence);
}

static void assert_another_user_is_served(const struct daemon *daemon) {
    static int number;
    become(MODEST);
    assert_origin(must_compile(client_for(daemon->socket, 0), numbered(number++)), "compiled");
    become(GREEDY);
}

TEST(connections_are_limited) {
    struct daemon *daemon = daemon_start("a", WORDS("--user-connections", "3"));
    become(GREEDY);
    struct channel *first = raw_connect(daemon);
    raw_connect(daemon);
    raw_connect(daemon);
    for (int i = 0; i < 3; i++)
        assert_contains(
            must_fail(client_for(daemon->socket, 0), numbered(1), KCACHE_ERROR_LIMIT)->message,
            "user 61001 is at the limit of 3 connections; close some, or raise kcached's "
            "--user-connections");
    unsetenv("KCACHE_SOCKET");
    setenv("KCACHE_SYSTEM_DIR", ".", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_int_equal(kcache_connect(NULL, &(kcache_client *){NULL}), KCACHE_ERROR_LIMIT);
    assert_another_user_is_served(daemon);
    channel_close(first);
    WAIT_UNTIL(status_count(daemon, "clients") == 4);
    assert_int_equal(own_use(client_for(daemon->socket, 0), "connections"), 3);
    assert_int_equal(occurrences(read_bytes(daemon->process->err_path).data, "at the limit"), 1);
}

TEST(a_user_who_comes_and_goes_does_not_flood_the_log) {
    struct daemon *daemon = daemon_start("a", WORDS("--user-bytes", "1M"));
    kcache_request request = request_for(text("%700000s", ""), NULL);
    for (int i = 0; i < 3; i++) {
        kcache_client *client = NULL;
        become(GREEDY);
        assert_ok(kcache_connect(NULL, &client));
        must_fail(client, request, KCACHE_ERROR_LIMIT);
        kcache_disconnect(client);
        become(0);
        WAIT_UNTIL(status_count(daemon, "clients") == 1);
    }
    assert_int_equal(occurrences(read_bytes(daemon->process->err_path).data, "at the limit"), 1);
}

/* Its compile waits at the header's question, which is how a test sees that it has a slot. */
static struct channel *ask_gated(const struct daemon *daemon, uid_t user) {
    static int number;
    become(user);
    struct channel *channel = raw_connect(daemon);
    become(0);
    write_text("gate.h", "");
    raw_ask(channel, text("#include \"gate.h\"\n__global__ void k%d() {}", number++), NULL);
    return channel;
}

TEST(queued_compiles_are_limited_but_hits_are_not) {
    struct daemon *daemon = daemon_start("a", WORDS("--user-compiles", "2", "--jobs", "3"));
    must_compile(daemon->client, numbered(100));
    struct channel *first = ask_gated(daemon, GREEDY);
    ask_gated(daemon, GREEDY);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    become(GREEDY);
    kcache_client *greedy = client_for(daemon->socket, 0);
    assert_contains(must_fail(greedy, numbered(101), KCACHE_ERROR_LIMIT)->message,
                    "limit of 2 queued compiles");
    assert_origin(must_compile(greedy, numbered(100)), "memory");
    assert_another_user_is_served(daemon);
    assert_int_equal(raw_finish(first).reply.type, MESSAGE_MODULE);
    assert_origin(must_compile(greedy, numbered(101)), "compiled");
}

static void announce_frame(struct channel *channel, uint32_t size) {
    const uint32_t header[] = {0x636b | PROTOCOL_VERSION << 16, MESSAGE_COMPILE, 1, size};
    assert_int_equal(write(channel->socket, header, sizeof header), sizeof header);
}

TEST(bytes_in_flight_are_limited_from_a_frames_header) {
    struct daemon *daemon = daemon_start("a", WORDS("--user-bytes", "4M"));
    become(GREEDY);
    kcache_client *greedy = client_for(daemon->socket, 0);
    struct channel *stalled = raw_connect(daemon), *second = raw_connect(daemon);
    announce_frame(stalled, 3 << 20);
    WAIT_UNTIL(own_use(greedy, "bytes_in_flight") >= 3 << 20);
    announce_frame(second, 2 << 20);
    assert_refused(second, 0, "limit of 4 MiB in flight");
    kcache_request large = request_for(text("//%600000s\n__global__ void k() {}", ""), NULL);
    assert_contains(must_fail(greedy, large, KCACHE_ERROR_LIMIT)->message, "--user-bytes");
    assert_another_user_is_served(daemon);
    channel_close(stalled);
    WAIT_UNTIL(own_use(greedy, "bytes_in_flight") < 4096);
    assert_origin(must_compile(greedy, large), "compiled");
    assert_origin(must_compile(greedy, large), "memory");
}

TEST(a_client_whose_unread_replies_pass_the_limit_is_hung_up_on) {
    struct daemon *daemon = daemon_start("a", WORDS("--user-bytes", "1M"));
    const char *source =
        "__device__ char table[55000] = {1}; __global__ void k(char *p) { *p = table[*p]; }";
    must_compile(daemon->client, request_for(source, NULL));
    become(GREEDY);
    kcache_client *greedy = client_for(daemon->socket, 0);
    struct channel *deaf = raw_connect(daemon);
    for (int i = 0; i < 60; i++)
        channel_queue(deaf, MESSAGE_COMPILE, 1, &compile_schema,
                      &(struct compile_message){.source = span_text(source),
                                                .name = span_text("k.cu"),
                                                .arch = span_text("sm_90")},
                      -1);
    assert_int_equal(channel_drain(deaf), 0);
    WAIT_UNTIL(strstr(read_bytes(daemon->process->err_path).data,
                      "user 61001 is at the limit of 1 MiB in flight"));
    WAIT_UNTIL(own_use(greedy, "connections") == 1);
    assert_in_range(own_use(greedy, "bytes_in_flight"), 1, 4096);
    assert_another_user_is_served(daemon);
}

TEST(descriptors_that_are_never_received_stay_charged_after_the_hang_up) {
    static const char source[] =
        "__device__ char table[100000] = {1}; __global__ void k(char *p) { *p = table[*p]; }";
    become(0);
    struct daemon *daemon = daemon_start("a", NULL);
    assert_int_equal(prlimit(daemon->process->pid, RLIMIT_NOFILE, &(struct rlimit){200, 200}, NULL),
                     0);
    must_compile(daemon->client, request_for(source, NULL));
    become(GREEDY);
    kcache_client *greedy = client_for(daemon->socket, 0);
    struct channel *deaf = raw_connect(daemon);
    for (int i = 0; i < 51; i++)
        raw_ask(deaf, source, NULL);
    WAIT_UNTIL(own_use(greedy, "unread_descriptors") == 50 && status_count(daemon, "clients") == 2);
    assert_int_equal(own_use(greedy, "connections"), 2);
    assert_origin(must_compile(greedy, request_for(source, NULL)), "memory");
    assert_another_user_is_served(daemon);
    for (int i = 0; i < 50; i++)
        fd_close(&(int){raw_receive(deaf).fd});
    assert_refused(deaf, 0, "limit of 50 unread descriptors");
    WAIT_UNTIL(own_use(greedy, "unread_descriptors") == 0 && own_use(greedy, "connections") == 1);
}

static bool has_mail(const struct channel *channel) {
    int bytes = 0;
    return ioctl(channel->socket, FIONREAD, &bytes) == 0 && bytes > 0;
}

static void check_turns(const struct daemon *greedy_daemon, const struct daemon *modest_daemon) {
    struct channel *running = ask_gated(greedy_daemon, GREEDY), *queued[3];
    WAIT_UNTIL(has_mail(running));
    for (size_t i = 0; i < COUNT_OF(queued); i++)
        queued[i] = ask_gated(greedy_daemon, GREEDY);
    WAIT_UNTIL(askers_in_state(greedy_daemon, "queued") == COUNT_OF(queued));
    struct channel *late = ask_gated(modest_daemon, MODEST);
    WAIT_UNTIL(askers_in_state(modest_daemon, "queued") ==
               (modest_daemon == greedy_daemon ? 4 : 1));
    raw_answer(running, raw_receive(running));
    WAIT_UNTIL(has_mail(late) || has_mail(queued[0]));
    assert_false(has_mail(queued[0]));
    assert_int_equal(raw_finish(late).reply.type, MESSAGE_MODULE);
    for (size_t i = 0; i < COUNT_OF(queued); i++)
        assert_int_equal(raw_finish(queued[i]).reply.type, MESSAGE_MODULE);
}

TEST(a_late_user_gets_the_next_slot_in_any_daemon) {
    struct daemon *first = daemon_start("a", WORDS("--jobs", "1"));
    check_turns(first, first);
    check_turns(first, daemon_start("b", WORDS("--jobs", "1")));
}

TEST(a_user_with_every_slot_yields_one_in_any_daemon) {
    struct daemon *daemons[] = {daemon_start("a", WORDS("--jobs", "2")),
                                daemon_start("b", WORDS("--jobs", "2"))};
    become(GREEDY);
    for (int i = 0; i < 2; i++)
        raw_ask(raw_connect(daemons[0]),
                text("%s// %d", case_text("heavy/endless_templates.cu"), i), NULL);
    for (size_t i = 0; i < COUNT_OF(daemons); i++) {
        WAIT_UNTIL(askers_in_state(daemons[0], "compiling") == 2);
        assert_another_user_is_served(daemons[i]);
    }
    assert_int_equal(status_count(daemons[0], "failures"), 0);
}

TEST(a_stopped_daemons_claim_holds_nobody_up) {
    struct daemon *first = daemon_start("a", WORDS("--jobs", "1")),
                  *second = daemon_start("b", WORDS("--jobs", "1"));
    struct channel *running = ask_gated(first, GREEDY);
    WAIT_UNTIL(has_mail(running));
    struct channel *waiting = ask_gated(second, MODEST);
    WAIT_UNTIL(askers_in_state(second, "queued") == 1);
    usleep(50 * 1000);
    kill(second->process->pid, SIGSTOP);
    raw_finish(running);
    kcache_module *module = NULL;
    kcache_request request = numbered(1);
    kcache_code code = kcache_compile(client_for(first->socket, 60 * 1000), &request, &module);
    kill(second->process->pid, SIGCONT);
    kcache_module_free(module);
    assert_int_equal(code, KCACHE_OK);
    assert_int_equal(raw_finish(waiting).reply.type, MESSAGE_MODULE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(connections_are_limited),
        SCRATCH_TEST(a_user_who_comes_and_goes_does_not_flood_the_log),
        SCRATCH_TEST(queued_compiles_are_limited_but_hits_are_not),
        SCRATCH_TEST(bytes_in_flight_are_limited_from_a_frames_header),
        SCRATCH_TEST(a_client_whose_unread_replies_pass_the_limit_is_hung_up_on),
        SCRATCH_TEST(descriptors_that_are_never_received_stay_charged_after_the_hang_up),
        SCRATCH_TEST(a_late_user_gets_the_next_slot_in_any_daemon),
        SCRATCH_TEST(a_user_with_every_slot_yields_one_in_any_daemon),
        SCRATCH_TEST(a_stopped_daemons_claim_holds_nobody_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
