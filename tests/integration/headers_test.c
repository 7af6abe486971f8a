/* Whatever happens to headers, a request gives what a fresh compile would. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/raw_client.h"
#include "tests/support/reference.h"

/* Until then libkcache does not trust a file's times, and sends its bytes every time. */
static void let_files_settle(void) {
    time_t now = time(NULL);
    WAIT_UNTIL(time(NULL) > now + 2);
}

static void rewrite_keeping_size_and_mtime(const char *path, const char *contents) {
    struct stat old;
    assert_int_equal(stat(path, &old), 0);
    assert_int_equal(old.st_size, strlen(contents));
    write_text(path, contents);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){old.st_atim, old.st_mtim}, 0),
                     0);
}

static void follow_gain_through_changes(bool lets_settle) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("header_gain.cu"), WORDS("-Iearly", "-Ilate"));
    write_text("late/gain.h", "#define GAIN 3\n");
    if (lets_settle)
        let_files_settle();
    const kcache_module *first = compile_like_nvrtc(daemon, request);
    assert_origin(must_compile(daemon->client, request), "memory");

    rewrite_keeping_size_and_mtime("late/gain.h", "#define GAIN 5\n");
    if (lets_settle)
        let_files_settle();
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");

    write_text("early/gain.h", "#define GAIN 7\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
    write_text("gain.h", "#define GAIN 9\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");

    assert_int_equal(run(WORDS("rm", "-r", "gain.h", "early", "late/gain.h"))->status, 0);
    const char *message = must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->message;
    assert_contains(message, "gain.h");

    write_text("late/gain.h", "#define GAIN 3\n");
    const kcache_module *last = compile_like_nvrtc(daemon, request);
    assert_origin(last, "memory");
    assert_string_equal(kcache_module_id(last), kcache_module_id(first));

    daemon_stop(daemon);
    daemon = daemon_start("a", NULL);
    write_text("late/gain.h", "#define GAIN 5\n");
    assert_origin(compile_like_nvrtc(daemon, request), "disk");
}

TEST(a_fresh_header_is_edited_shadowed_deleted_and_put_back) {
    follow_gain_through_changes(false);
}

TEST(an_old_header_is_edited_shadowed_deleted_and_put_back) {
    follow_gain_through_changes(true);
}

TEST(a_probed_header_appears_and_goes) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("header_probe.cu"), NULL);
    const kcache_module *without = compile_like_nvrtc(daemon, request);
    write_text("tuning.h", "");
    const kcache_module *with = compile_like_nvrtc(daemon, request);
    assert_origin(with, "compiled");
    assert_false(
        span_equal(output_of(with, KCACHE_OUTPUT_CUBIN), output_of(without, KCACHE_OUTPUT_CUBIN)));
    unlink("tuning.h");
    assert_origin(compile_like_nvrtc(daemon, request), "memory");
}

TEST(random_changes_never_give_a_stale_result) {
    const char *const *paths = WORDS("a.h", "one/a.h", "two/a.h", "one/sub/b.h", "two/sub/b.h");
    const char *source = "#if __has_include(\"a.h\")\n#include \"a.h\"\n#endif\n"
                         "#if __has_include(<sub/b.h>)\n#include <sub/b.h>\n#endif\n"
                         "__global__ void k() {}\n";
    struct daemon *daemon = daemon_start("a", NULL);
    uint64_t seed = 1;
    for (int round = 0; round < 40; round++) {
        const char *path = paths[random_below(&seed, 5)];
        uint32_t action = random_below(&seed, 8);
        if (action < 4)
            write_text(path, text("__device__ int %c = %u;\n", path[strlen(path) - 3], action % 2));
        else if (action < 7)
            unlink(path);
        else
            run(WORDS("rm", "-rf", "one"));
        compile_like_nvrtc(daemon, request_for(source, WORDS("-Ione", "-Itwo")));
    }
    assert_true(status_count(daemon, "hits") > 5 && status_count(daemon, "compiles") > 5);
}

TEST(two_checkouts_share_an_entry) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("header_gain.cu"), WORDS("-I../include"));
    request.name = "kernels/k.cu";
    for (int i = 0; i < 2; i++) {
        write_text(scratch_path(text("%d/include/gain.h", i)), "#define GAIN 3\n");
        write_text(scratch_path(text("%d/src/kernels/k.cu", i)), request.source);
        assert_int_equal(chdir(scratch_path(text("%d/src", i))), 0);
        assert_origin(compile_like_nvrtc(daemon, request), i == 0 ? "compiled" : "memory");
    }
}

TEST(with_line_info_the_folder_and_mtimes_count) {
    const char *source = "#include \"f.h\"\n__global__ void k(int *p) { *p = f(*p); }\n";
    kcache_request request = request_for(source, WORDS("-lineinfo"));
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        write_text(scratch_path(text("%d/f.h", i)), "__device__ int f(int x) { return x * x; }\n");
        write_text(scratch_path(text("%d/k.cu", i)), source);
        assert_int_equal(chdir(scratch_path(text("%d", i))), 0);
        assert_origin(compile_like_nvrtc(daemon, request), "compiled");
    }
    assert_origin(compile_like_nvrtc(daemon, request), "memory");
    run(WORDS("touch", "-d", "2001-01-01", "f.h"));
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");

    assert_int_equal(symlink("1", scratch_path("alias")), 0);
    setenv("PWD", scratch_path("alias"), 1);
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
}

TEST(pragma_once_sees_links_as_one_file_and_copies_as_two) {
    const char *header = "#pragma once\n#ifdef SEEN\n__device__ int twice;\n#endif\n#define SEEN\n";
    kcache_request request = request_for("#include \"a.h\"\n#include \"b.h\"\n", NULL);
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("a.h", header);
    assert_int_equal(symlink("a.h", "b.h"), 0);
    assert_lacks(output_of(compile_like_nvrtc(daemon, request), KCACHE_OUTPUT_PTX).data, "twice");
    unlink("b.h");
    write_text("b.h", header);
    const kcache_module *copied = compile_like_nvrtc(daemon, request);
    assert_contains(output_of(copied, KCACHE_OUTPUT_PTX).data, "twice");
    unlink("b.h");
    assert_int_equal(link("a.h", "b.h"), 0);
    assert_origin(compile_like_nvrtc(daemon, request), "memory");
}

TEST(a_folder_with_a_headers_name_is_passed_over) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("header_gain.cu"), WORDS("-Iinc"));
    write_text("gain.h/other", "");
    write_text("inc/gain.h", "#define GAIN 3\n");
    compile_like_nvrtc(daemon, request);
    run(WORDS("rm", "-r", "gain.h"));
    write_text("gain.h", "#define GAIN 5\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
}

TEST(a_source_with_only_toolkit_headers_asks_nothing) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        struct channel *client = raw_connect(daemon);
        raw_ask(client, "#include <cuda_fp16.h>\n__global__ void k(__half *) {}", NULL);
        struct transcript transcript = raw_finish(client);
        assert_string_equal(transcript.paths, "");
        assert_int_equal(transcript.reply.type, MESSAGE_MODULE);
    }
}

TEST(a_hit_on_old_headers_takes_one_question_and_no_contents) {
    const char *source = "#include <a.h>\n#include <b.h>\n#include <sub/c.h>\n";
    const char *const *options = WORDS("-Ino/such/folder", "-Iinc");
    for (const char *const *name = WORDS("a.h", "b.h", "sub/c.h"); *name; name++)
        write_text(text("inc/%s", *name), "\n");
    struct daemon *daemon = daemon_start("a", NULL);
    let_files_settle();
    must_compile(daemon->client, request_for(source, options));
    struct channel *client = raw_connect(daemon);
    raw_ask(client, source, options);
    struct transcript transcript = raw_finish(client);
    assert_string_equal(transcript.paths, "no\ninc/a.h\ninc/b.h\ninc/sub/c.h\n");
    assert_int_equal(transcript.questions, 1);
}

TEST(many_and_large_headers_are_checked_to_the_last) {
    SCOPED_BUFFER(source);
    const char *padding = text("//%*s\n", LIMIT_ANSWER_BYTES / 2, "");
    enum { COUNT = LIMIT_PATHS_PER_QUESTION + 50 };
    for (int i = 0; i < COUNT; i++) {
        write_text(text("h/%d.h", i), i < 8 ? padding : "\n");
        buffer_printf(&source, "#include \"h/%d.h\"\n", i);
    }
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(buffer_text(&source), NULL);
    assert_origin(must_compile(daemon->client, request), "compiled");
    assert_origin(must_compile(daemon->client, request), "memory");
    write_text(text("h/%d.h", COUNT - 1), "__device__ int last;\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
}

TEST(a_fifo_or_a_device_is_never_read) {
    struct daemon *daemon = daemon_start("a", NULL);
    assert_int_equal(mkfifo("pipe.h", 0666), 0);
    for (const char *const *path = WORDS("pipe.h", "/dev/zero"); *path; path++) {
        kcache_request request = request_for(text("#include \"%s\"\n", *path), NULL);
        const char *message = must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->message;
        assert_contains(message, "is not a file that you may read");
    }
}

TEST(a_read_error_is_not_taken_for_absence) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct channel *client = raw_connect(daemon);
    raw_ask(client, case_text("header_probe.cu"), NULL);
    assert_int_equal(raw_receive(client).type, MESSAGE_QUESTION);
    raw_answer_with(client, (struct file_record){.state = FILE_FAILED, .error_number = 5});
    struct frame reply = raw_receive(client);
    assert_int_equal(reply.type, MESSAGE_ERROR);
    assert_true(span_contains(reply.payload, "cannot read tuning.h: Input/output error"));
    assert_int_equal(status_count(daemon, "entries"), 0);
}

/* Files are left to settle, as only then are they known by their stamps. */
TEST(a_clients_later_compiles_ask_once_for_what_is_unchanged_and_see_what_is_not) {
    static const char source[] =
        "#include <a.h>\n#include <b.h>\n#if __has_include(<sub/c.h>)\n#include <sub/c.h>\n#endif\n"
        "__global__ void k(int *p) { *p = A + B; }\n";
    const char *const *options = WORDS("-Iearly", "-Ilate");
    write_text("late/a.h", "#define A 1000\n");
    write_text("late/b.h", "#define B 11\n");
    struct channel *client = raw_connect(daemon_start("a", NULL));
    let_files_settle();
    for (int round = 0; round < 5; round++) {
        static const char *const sums[] = {"1011;", "1011;", "1022;", "2022;", "2033;"};
        if (round == 2)
            write_text("late/b.h", "#define B 22\n");
        if (round == 3)
            write_text("early/a.h", "#define A 2000\n");
        if (round == 4)
            write_text("late/sub/c.h", "#undef B\n#define B 33\n");
        raw_ask(client, text("%s// %d", source, round), options);
        struct transcript transcript = raw_finish(client);
        assert_true(span_contains(transcript.reply.payload, sums[round]));
        assert_int_equal(transcript.questions == 1, round == 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_clients_later_compiles_ask_once_for_what_is_unchanged_and_see_what_is_not),
        SCRATCH_TEST(a_fresh_header_is_edited_shadowed_deleted_and_put_back),
        SCRATCH_TEST(an_old_header_is_edited_shadowed_deleted_and_put_back),
        SCRATCH_TEST(a_probed_header_appears_and_goes),
        SCRATCH_TEST(random_changes_never_give_a_stale_result),
        SCRATCH_TEST(two_checkouts_share_an_entry),
        SCRATCH_TEST(with_line_info_the_folder_and_mtimes_count),
        SCRATCH_TEST(pragma_once_sees_links_as_one_file_and_copies_as_two),
        SCRATCH_TEST(a_folder_with_a_headers_name_is_passed_over),
        SCRATCH_TEST(a_source_with_only_toolkit_headers_asks_nothing),
        SCRATCH_TEST(a_hit_on_old_headers_takes_one_question_and_no_contents),
        SCRATCH_TEST(many_and_large_headers_are_checked_to_the_last),
        SCRATCH_TEST(a_fifo_or_a_device_is_never_read),
        SCRATCH_TEST(a_read_error_is_not_taken_for_absence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
