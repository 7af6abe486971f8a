/* Sources that break the compiler, and input past a limit: a clear error, and no other harm. */
#include <stdlib.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/daemon.h"

static void check_heavy(const char *file, const char *const *flags, const char *code,
                        const char *cure) {
    struct daemon *daemon = daemon_start("a", flags);
    kcache_request saxpy = request_for(case_text("saxpy.cu"), NULL);
    for (int round = 1; round <= 2; round++) {
        struct process *heavy = start_compile(daemon->socket, file);
        must_compile(daemon->client, saxpy);
        assert_int_equal(process_wait(heavy)->status, 1);
        assert_string_equal(json_string(parse_json(heavy->out), "code"), code);
        assert_contains(heavy->out, cure);
        assert_int_equal(status_count(daemon, "compiles"), 1 + round);
    }
    assert_int_equal(status_count(daemon, "entries"), 1);
    assert_int_equal(status_count(daemon, "memory_entries"), 1);
}

TEST(a_crash_is_reported) {
    check_heavy(case_path("heavy/deep_expression.cu"), NULL, "crash", "nests too deeply");
}

TEST(the_time_limit_holds) {
    check_heavy(case_path("heavy/endless_templates.cu"), WORDS("--compile-timeout", "2"), "limit",
                "time limit of 2 s");
}

TEST(the_memory_limit_holds) {
    check_heavy(case_path("heavy/huge_initializer.cu"), WORDS("--compile-memory", "256M"), "limit",
                "memory limit of 256 MiB");
}

TEST(memory_that_runs_out_slowly_is_not_a_compile_error) {
    check_heavy(case_path("heavy/endless_templates.cu"), WORDS("--compile-memory", "64M"), "limit",
                "--compile-memory");
}

TEST(the_output_limit_holds) {
    write_text("big.cu", "struct S { long long a[1 << 16]; }; __device__ S table[520] = {{1}};");
    check_heavy("big.cu", NULL, "limit", "output passes the limit of 256 MiB");
}

TEST(a_hit_does_not_wait_for_a_compile_slot) {
    struct daemon *daemon = daemon_start("a", WORDS("--jobs", "1", "--memory-cache", "0"));
    kcache_request saxpy = request_for(case_text("saxpy.cu"), NULL);
    must_compile(daemon->client, saxpy);
    start_compile(daemon->socket, case_path("heavy/endless_templates.cu"));
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 1);
    start_compile(daemon->socket, case_path("warns.cu"));
    WAIT_UNTIL(askers_in_state(daemon, "queued") == 1);
    assert_origin(must_compile(daemon->client, saxpy), "disk");
    assert_int_equal(askers_in_state(daemon, "compiling"), 1);
    assert_int_equal(askers_in_state(daemon, "queued"), 1);
}

TEST(input_past_a_limit_is_refused_by_name) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(text("%*s", LIMIT_REQUEST_BYTES, ""), NULL);
    const char *message = must_fail(daemon->client, request, KCACHE_ERROR_LIMIT)->message;
    assert_contains(message, "limit of 64 MiB");

    const char **options = at_end(free, calloc(LIMIT_OPTIONS + 2, sizeof *options));
    for (int i = 0; i <= LIMIT_OPTIONS; i++)
        options[i] = "-w";
    message = must_fail(daemon->client, request_for("", options), KCACHE_ERROR_LIMIT)->message;
    assert_contains(message, "limit of 4096 options");

    write_text("huge.h", "");
    assert_int_equal(truncate("huge.h", LIMIT_HEADER_BYTES + 1), 0);
    request = request_for("#include \"huge.h\"", NULL);
    message = must_fail(daemon->client, request, KCACHE_ERROR_LIMIT)->message;
    assert_contains(message, "huge.h passes the limit of 32 MiB");
    assert_int_equal(status_count(daemon, "entries"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_crash_is_reported),
        SCRATCH_TEST(the_time_limit_holds),
        SCRATCH_TEST(the_memory_limit_holds),
        SCRATCH_TEST(memory_that_runs_out_slowly_is_not_a_compile_error),
        SCRATCH_TEST(the_output_limit_holds),
        SCRATCH_TEST(a_hit_does_not_wait_for_a_compile_slot),
        SCRATCH_TEST(input_past_a_limit_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
