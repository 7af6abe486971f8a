/* The kcache and kcached command lines. */
#include <unistd.h>

#include "tests/support/daemon.h"

#define KCACHE(...) run(WORDS(built("kcache"), __VA_ARGS__))

TEST(compile_prints_the_contracts_json) {
    daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        const cJSON *result = parse_json(
            expect(COMPILE(case_path("names.cu"), "--kernel", "img::blur<float, 3>", "--json"), 0));
        assert_int_equal(strlen(json_string(result, "id")), 32);
        assert_string_equal(json_string(result, "origin"), i == 0 ? "compiled" : "memory");
        assert_contains(json_string(result, "log"), "never referenced");
        const cJSON *kernel = cJSON_GetObjectItem(result, "kernels")->child;
        while (kernel && strcmp(json_string(kernel, "name"), "img::blur<float, 3>") != 0)
            kernel = kernel->next;
        assert_string_equal(json_string(kernel, "symbol"), "_ZN3img4blurIfLi3EEEvPT_");
    }
    const cJSON *status = parse_json(expect(KCACHE("status", "--json"), 0));
    assert_int_equal(json_number(status, "compiles"), 1);
    assert_int_equal(json_number(status, "hits"), 1);
    assert_int_equal(json_number(status, "entries"), 1);
    assert_true(json_number(status, "bytes") > 0);
}

TEST(compile_writes_each_output) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *source = case_text("smem.cu");
    write_text("k.cu", source);
    expect(COMPILE("k.cu", "-o", "k.cubin", "--", "-DWORDS=8"), 0);
    expect(COMPILE("k.cu", "--emit", "ltoir", "-o", "k.ltoir", "--", "-DWORDS=8"), 0);
    const char *ptx = expect(COMPILE("k.cu", "--emit", "ptx", "-o", "-", "--", "-DWORDS=8"), 0);
    const kcache_module *plain =
        must_compile(daemon->client, request_for(source, WORDS("-DWORDS=8")));
    const kcache_module *lto =
        must_compile(daemon->client, request_for(source, WORDS("-DWORDS=8", "-dlto")));
    assert_true(span_equal(read_bytes("k.cubin"), output_of(plain, KCACHE_OUTPUT_CUBIN)));
    assert_true(span_equal(read_bytes("k.ltoir"), output_of(lto, KCACHE_OUTPUT_LTOIR)));
    assert_string_equal(ptx, output_of(plain, KCACHE_OUTPUT_PTX).data);
    assert_int_equal(status_count(daemon, "compiles"), 2);
}

TEST(a_failure_leaves_files_alone_and_exits_with_one) {
    daemon_start("a", NULL);
    write_text("bad.cu", "oops");
    write_text("old.cubin", "old");
    const cJSON *result = parse_json(expect(COMPILE("bad.cu", "-o", "old.cubin", "--json"), 1));
    assert_contains(json_string(result, "error"), "bad.cu(1): error");
    assert_contains(json_string(result, "log"), "oops");
    const char *complaint = expect(KCACHE("compile", case_path("saxpy.cu"), "--arch", "compute_90",
                                          "--emit", "cubin", "-o", "old.cubin"),
                                   1);
    assert_contains(complaint, "use sm_NN");
    assert_span_is(read_bytes("old.cubin"), "old");
    complaint = expect(COMPILE("absent.cu"), 1);
    assert_contains(complaint, "cannot read absent.cu: No such file");
    complaint = expect(COMPILE(case_path("saxpy.cu"), "-o", "/dev/full"), 1);
    assert_contains(complaint, "No space left");
    complaint = expect(COMPILE("/dev/zero"), 1);
    assert_contains(complaint, "limit of 64 MiB");
}

TEST(a_list_of_archs_is_pointed_to_warm) {
    daemon_start("a", NULL);
    write_text("k.cu", "");
    assert_contains(KCACHE("compile", "k.cu", "--arch", "sm_80,sm_90")->err,
                    "kcache warm takes several");
}

TEST(wrong_usage_exits_with_two) {
    write_text("k.cu", "");
    const struct {
        const struct process *process;
        const char *complaint;
    } cases[] = {
        {run(WORDS(built("kcache"))), "Usage"},
        {KCACHE("frobnicate"), "\"frobnicate\" is not a command"},
        {KCACHE("compile"), "give the FILE"},
        {KCACHE("compile", "k.cu", "b.cu"), "--link b.cu"},
        {KCACHE("compile", "k.cu", "-DX=1"), "-DX=1 is not an option; NVRTC's own go after --"},
        {KCACHE("compile", "k.cu", "--arch"), "--arch needs a value"},
        {KCACHE("compile", "k.cu", "--emit", "elf"), "cubin, ptx, ltoir or tileir"},
        {KCACHE("compile", "k.cu", "-o", "./k.cu"), "would overwrite the source"},
        {KCACHE("status", "--jsno"), "--jsno is not an option"},
        {KCACHE("env", "x"), "x is not an option"},
        {KCACHE("doctor", "x"), "x is not an option"},
        {run(WORDS(built("kcached"), "--jobs", "0")), "--jobs takes a whole number"},
        {run(WORDS(built("kcached"), "--max-size", "5X")), "a size such as"},
        {run(WORDS(built("kcached"), "--max-size", "-1")), "a size such as"},
        {run(WORDS(built("kcached"), "--sokcet", "x")), "--sokcet is not an option"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(expect(cases[i].process, 2), cases[i].complaint);
}

TEST(a_closed_standard_output_is_an_error_and_not_the_socket) {
    daemon_start("a", NULL);
    const char *complaint =
        expect(run(WORDS("sh", "-c", "\"$0\" compile \"$1\" --arch sm_90 -o - >&-", built("kcache"),
                         case_path("saxpy.cu"))),
               1);
    assert_contains(complaint, "Bad file descriptor");
}

TEST(an_output_is_chosen_by_its_ending_and_a_link_stays_a_link) {
    daemon_start("a", NULL);
    write_text("real.txt", "old");
    assert_int_equal(symlink("real.txt", "k.ptx"), 0);
    expect(COMPILE(case_path("saxpy.cu"), "-o", "k.ptx"), 0);
    assert_contains(read_bytes("real.txt").data, ".entry saxpy");
}

TEST(no_daemon_exits_with_three) {
    const char *complaint = expect(KCACHE("status"), 3);
    assert_contains(complaint, scratch_path("a.sock"));
    const cJSON *result = parse_json(expect(COMPILE(case_path("saxpy.cu"), "--json"), 3));
    assert_string_equal(json_string(result, "code"), "no_daemon");
}

TEST(status_shows_the_daemon_at_a_glance) {
    struct daemon *daemon = daemon_start("a", WORDS("--max-size", "1.5GiB"));
    for (int i = 0; i < 4; i++)
        must_compile(daemon->client, request_for(case_text("saxpy.cu"), NULL));
    start_compile(daemon->socket, case_path("heavy/endless_templates.cu"));
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 1);
    const char *status = expect(KCACHE("status"), 0);
    for (const char *const *part = WORDS(
             "GPU        none", "Toolkit    NVRTC 1", "75.0% of 4 requests", "of compile time",
             "1 entry", "of 1.5 GiB", "endless_templates.cu (sm_90): compiling for");
         *part; part++)
        assert_contains(status, *part);
}

TEST(a_users_text_stays_text) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *name = "we\"ird \x1b[31m\xff%s.cu";
    write_text(name, "#warning \x1b]0;title\x07 caf\xe9\n__global__ void k() {}\n");
    const struct process *shown = COMPILE(name);
    assert_contains(shown->out, "we\"ird \\x1b[31m\\xff%s.cu");
    assert_lacks(shown->err, "\x1b");
    const char *json = expect(COMPILE(name, "--json"), 0);
    assert_lacks(json, "\xe9");
    assert_contains(json_string(parse_json(json), "log"), "title");

    write_text(name, case_text("heavy/endless_templates.cu"));
    start_compile(daemon->socket, name);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 1);
    const char *status = expect(KCACHE("status"), 0);
    assert_contains(status, "we\"ird \\x1b[31m");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(compile_prints_the_contracts_json),
        SCRATCH_TEST(compile_writes_each_output),
        SCRATCH_TEST(a_failure_leaves_files_alone_and_exits_with_one),
        SCRATCH_TEST(a_list_of_archs_is_pointed_to_warm),
        SCRATCH_TEST(wrong_usage_exits_with_two),
        SCRATCH_TEST(a_closed_standard_output_is_an_error_and_not_the_socket),
        SCRATCH_TEST(an_output_is_chosen_by_its_ending_and_a_link_stays_a_link),
        SCRATCH_TEST(no_daemon_exits_with_three),
        SCRATCH_TEST(status_shows_the_daemon_at_a_glance),
        SCRATCH_TEST(a_users_text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
