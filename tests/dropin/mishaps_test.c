/* Whatever befalls the daemon or another client, a program under the drop-in gets its result. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/worker.h"
#include "tests/support/dropin.h"
#include "tests/support/raw_client.h"

#define CASE(name) text("file=%s", case_path(name))

TEST(with_no_daemon_nvrtc_compiles_and_one_warning_serves_all_processes) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *command =
        USER(own_nvrtc(daemon), CASE("saxpy.cu"), "fork", "compile", "compile");
    daemon_stop(daemon);
    assert_summary(run_both_ways(command), .bypassed = 4, .warnings = 1);
}

static void wait_for_compiles(const struct process *process, size_t count) {
    WAIT_UNTIL(occurrences(read_bytes(process->out_path).data, "destroy:") == count);
}

TEST(a_daemon_that_dies_and_returns_costs_one_warning) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *library = own_nvrtc(daemon);
    const char *expected =
        plain_output(USER(library, CASE("saxpy.cu"), "compile", "compile", "compile", "compile"));
    struct process *process =
        start_under_dropin(USER(library, CASE("saxpy.cu"), "compile", "await=dead", "compile",
                                "compile", "await=back", "compile"));
    wait_for_compiles(process, 1);
    daemon_kill(daemon);
    write_text("dead", "");
    wait_for_compiles(process, 3);
    daemon_start("a", NULL);
    write_text("back", "");
    assert_summary(summary_of(process), .compiles = 1, .hits = 1, .bypassed = 2, .warnings = 1);
    assert_string_equal(process->out, expected);
}

/* It takes the one compile slot, and never says what its header holds. */
static struct channel *block_compiles(const struct daemon *daemon) {
    struct channel *blocker = raw_connect(daemon);
    raw_ask(blocker, "#include \"never.h\"\n", NULL);
    raw_receive(blocker);
    return blocker;
}

TEST(a_daemon_that_dies_or_hangs_in_mid_request_is_given_up) {
    for (int hangs = 0; hangs < 2; hangs++) {
        struct daemon *daemon = daemon_start("a", WORDS("--jobs", "1"));
        const char *const *command =
            USER(own_nvrtc(daemon), CASE("saxpy.cu"), "compile", "compile");
        const char *expected = plain_output(command);
        block_compiles(daemon);
        struct process *process = start_under_dropin(command);
        WAIT_UNTIL(askers_in_state(daemon, "queued") > 0);
        kill(daemon->process->pid, hangs ? SIGSTOP : SIGKILL);
        assert_summary(summary_of(process), .bypassed = 2, .warnings = 1);
        assert_string_equal(process->out, expected);
        daemon_kill(daemon);
    }
}

TEST(past_a_limit_nvrtc_compiles) {
    const char *libraries[] = {own_nvrtc(daemon_start("a", NULL)), other_nvrtc()};
    char *blanks = at_end(free, malloc(LIMIT_HEADER_BYTES + 1));
    require(blanks);
    write_bytes("large.h",
                span_of(memset(blanks, ' ', LIMIT_HEADER_BYTES + 1), LIMIT_HEADER_BYTES + 1));
    write_text("k.cu", "#if __has_include(\"large.h\")\n__global__ void k() {}\n#endif\n");
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        assert_summary(run_both_ways(USER(libraries[i], "file=k.cu", "name=k.cu", "compile")),
                       .bypassed = 1, .warnings = 1);
}

TEST(a_source_that_crashes_nvrtc_ends_the_program_as_it_would_have) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *command =
        joined(WORDS("sh", "-c", "ulimit -c 0; ulimit -s 8192; exec \"$@\"", "sh"),
               USER(own_nvrtc(daemon), CASE("heavy/deep_expression.cu"), "compile"));
    const struct process *plain = run(command), *served = process_wait(start_under_dropin(command));
    assert_int_equal(plain->status, 128 + SIGSEGV);
    assert_int_equal(served->status, plain->status);
    assert_int_equal(status_count(daemon, "entries"), 0);
}

TEST(many_programs_with_their_own_nvrtc_compile_once) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *command =
        USER(other_nvrtc(), CASE("header_gain.cu"), "name=k.cu", "await=go", "compile");
    struct process *programs[8];
    int compiles = 0;
    write_text("gain.h", "#define GAIN 2\n");
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        programs[i] = start_under_dropin(command);
    write_text("go", "");
    const char *expected = plain_output(command);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct summary summary = summary_of(programs[i]);
        assert_int_equal(summary.compiles + summary.hits, 1);
        assert_string_equal(programs[i]->out, expected);
        compiles += summary.compiles;
    }
    assert_int_equal(compiles, 1);
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(a_lease_passes_on_when_its_holder_leaves) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct channel *holder = raw_connect(daemon), *heir = raw_connect(daemon);
    struct frame lease = raw_ask_with_nvrtc(holder, "1-2");
    assert_int_equal(lease.type, MESSAGE_LEASE);
    struct compile_message same = {.source = span_text("__global__ void k() {}"),
                                   .flags = COMPILE_RAW,
                                   .nvrtc_id = span_text("1-2")};
    assert_int_equal(channel_send(heir, MESSAGE_COMPILE, RAW_REQUEST_ID, &compile_schema, &same),
                     0);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    fd_close(&lease.fd); /* its worker dies, and it stays in line */
    raw_upload(raw_receive(heir), "the heir's");
    assert_true(span_contains(raw_receive(heir).payload, "the heir's"));
    assert_true(span_contains(raw_receive(holder).payload, "the heir's"));
}

TEST(what_a_client_uploads_is_its_users_alone) {
    if (geteuid() != 0)
        skip();
    struct daemon *daemon = daemon_start("a", NULL);
    for (uid_t round = 0; round < 4; round++) {
        const char *own = text("of user %u", round % 2);
        require(seteuid(0) == 0 && seteuid(61001 + round % 2) == 0);
        struct channel *channel = raw_connect(daemon);
        struct frame reply = raw_ask_with_nvrtc(channel, "1-2");
        if (round < 2) {
            raw_upload(reply, own);
            reply = raw_receive(channel);
        }
        assert_int_equal(reply.type, MESSAGE_MODULE);
        assert_true(span_contains(reply.payload, own));
    }
}

TEST(the_daemons_own_nvrtc_is_never_leased_and_is_shared_with_raw_requests) {
    struct daemon *daemon = daemon_start("a", NULL);
    assert_summary(run_both_ways(USER(own_nvrtc(daemon), CASE("saxpy.cu"), "name=k.cu",
                                      "option=-arch=sm_90", "compile")),
                   .compiles = 1);
    kcache_request request = request_for(case_text("saxpy.cu"), WORDS("-arch=sm_90"));
    request.arch = NULL;
    request.flags = KCACHE_REQUEST_RAW;
    assert_origin(must_compile(daemon->client, request), "memory");
}

TEST(a_daemon_with_no_working_toolkit_serves_programs_that_bring_one) {
    const char *library = other_nvrtc();
    write_text("broken/lib64/libnvrtc.so.13", "not a library");
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "broken"));
    assert_true(cJSON_IsNull(cJSON_GetObjectItem(status_of(daemon->client), "toolkit")));
    assert_summary(run_both_ways(USER(library, CASE("saxpy.cu"), "compile", "compile")),
                   .compiles = 1, .hits = 1);
}

TEST(without_kcached_compile_a_programs_own_nvrtc_compiles) {
    const char *const *command = USER(other_nvrtc(), CASE("saxpy.cu"), "compile", "compile");
    daemon_start("a", NULL);
    expect(run(WORDS("cp", built("libkcache-dropin.so"), built("libkcache-audit.so"), ".")), 0);
    const struct process *process =
        run(joined(WORDS("env", text("LD_PRELOAD=%s", scratch_path("libkcache-dropin.so")),
                         text("LD_AUDIT=%s", scratch_path("libkcache-audit.so"))),
                   command));
    assert_string_equal(expect(process, 0), plain_output(command));
    assert_contains(process->err, "kcached-compile is not beside");
    assert_int_equal(occurrences(process->err, "\n"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(with_no_daemon_nvrtc_compiles_and_one_warning_serves_all_processes),
        SCRATCH_TEST(a_daemon_that_dies_and_returns_costs_one_warning),
        SCRATCH_TEST(a_daemon_that_dies_or_hangs_in_mid_request_is_given_up),
        SCRATCH_TEST(past_a_limit_nvrtc_compiles),
        SCRATCH_TEST(a_source_that_crashes_nvrtc_ends_the_program_as_it_would_have),
        SCRATCH_TEST(many_programs_with_their_own_nvrtc_compile_once),
        SCRATCH_TEST(a_lease_passes_on_when_its_holder_leaves),
        SCRATCH_TEST(what_a_client_uploads_is_its_users_alone),
        SCRATCH_TEST(the_daemons_own_nvrtc_is_never_leased_and_is_shared_with_raw_requests),
        SCRATCH_TEST(a_daemon_with_no_working_toolkit_serves_programs_that_bring_one),
        SCRATCH_TEST(without_kcached_compile_a_programs_own_nvrtc_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
