/* To a program, the drop-in is NVRTC: the daemon's own, or another that the program brings. */
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/dropin.h"

#define SM_90 "option=-arch=sm_90"
#define CASE(name) text("file=%s", case_path(name))

/* Every case as it is, in which many fail, and then those that need more. */
static const char *const *all_cases(const struct daemon *daemon) {
    const cJSON *folders = cJSON_GetObjectItem(
        cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "include_dirs");
    const char *toolkit = text("option=-I%s", folders->child->valuestring);
    const char *const *words = (const char *const[]){NULL};
    glob_t files;
    require(glob(case_path("*.cu"), 0, NULL, &files) == 0);
    for (char **file = files.gl_pathv; *file; file++)
        words = joined(words, WORDS(text("file=%s", *file), text("name=%s", basename(*file)), SM_90,
                                    "compile"));
    globfree(&files);
    write_text("inc/gain.h", "#define GAIN 3\n");
    write_text("empty.cu", "");
    return joined(
        words,
        WORDS(CASE("saxpy.cu"), "compile", "option=-arch=compute_80", "compile", CASE("saxpy.cu"),
              "name=", SM_90, "option=-dlto", "compile", CASE("saxpy.cu"), "name=k.cu", SM_90,
              "option=-lineinfo", "compile", CASE("saxpy.cu"), SM_90, "option=--no-such-option",
              "compile", CASE("saxpy.cu"), "option=-arch=sm_1", "compile", "file=empty.cu", SM_90,
              "compile", CASE("names.cu"), SM_90, "kernel=img::blur<float, 3>", "kernel=&cxx_name",
              "compile", "kernel=nothing", "compile", CASE("header_gain.cu"), SM_90, "option=-Iinc",
              "compile", "option=-G", "compile", CASE("header_gain.cu"), SM_90,
              "header=gain.h=#define GAIN 4", "compile", CASE("hopper_only.cu"),
              "option=-arch=sm_90a", "compile", CASE("extern_call.cu"), SM_90, "option=-rdc=true",
              "compile", CASE("smem.cu"), SM_90, "option=-DWORDS=12289", "compile",
              CASE("wrong_name.cu"), SM_90, toolkit, "compile"));
}

static void check_all_cases(const struct daemon *daemon, const char *const *program) {
    const char *const *command = joined(program, all_cases(daemon));
    const char *expected = plain_output(command);
    int all = (int)occurrences(expected, "compile: "),
        good = (int)occurrences(expected, "compile: 0");
    assert_in_range(good, 15, all - 10);
    assert_summary(run_expecting(command, expected), .compiles = all);
    assert_summary(run_expecting(command, expected), .hits = all);
    assert_int_equal(status_count(daemon, "hits"), all);
    assert_int_equal(status_count(daemon, "error_hits"), all - good);
}

static const char *const *linked_to(const char *library) {
    const char *folder = text("-Wl,-rpath,%.*s", (int)(strrchr(library, '/') - library), library);
    expect(run(WORDS("cc", "-DLINKED", "-D_GNU_SOURCE", "-pthread",
                     test_source("dropin/nvrtc_user.c"), library, folder, "-ldl", "-o", "linked")),
           0);
    return joined(WORDS("./linked"), WORDS("unused"));
}

static const char *const *through_bindings(const char *library) {
    const char *folder = getenv("KCACHE_TEST_PYTHON");
    if (!folder)
        skip();
    setenv("PYTHONPATH", text("%s/%.2s", folder, strstr(library, ".so.") + strlen(".so.")), 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
    return joined(WORDS("python3"), WORDS(test_source("dropin/bindings_user.py"), library));
}

TEST(a_program_that_opens_the_daemons_nvrtc) {
    struct daemon *daemon = daemon_start("a", NULL);
    check_all_cases(daemon, WORDS(built("tests/nvrtc-user"), own_nvrtc(daemon)));
}

TEST(a_program_that_opens_another_nvrtc) {
    const char *library = other_nvrtc();
    check_all_cases(daemon_start("a", NULL), WORDS(built("tests/nvrtc-user"), library));
}

TEST(a_program_linked_to_the_daemons_nvrtc) {
    struct daemon *daemon = daemon_start("a", NULL);
    check_all_cases(daemon, linked_to(own_nvrtc(daemon)));
}

TEST(a_program_linked_to_another_nvrtc_and_bound_at_its_start) {
    const char *library = other_nvrtc();
    check_all_cases(daemon_start("a", NULL),
                    joined(WORDS("env", "LD_BIND_NOW=1"), linked_to(library)));
}

TEST(cuda_bindings_on_the_daemons_nvrtc) {
    struct daemon *daemon = daemon_start("a", NULL);
    check_all_cases(daemon, through_bindings(own_nvrtc(daemon)));
}

TEST(cuda_bindings_on_another_nvrtc) {
    const char *library = other_nvrtc();
    check_all_cases(daemon_start("a", NULL), through_bindings(library));
}

TEST(cub_sort_with_its_hundreds_of_headers) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *command = USER(own_nvrtc(daemon), CASE("cub_sort.cu"), SM_90);
    const cJSON *folders = cJSON_GetObjectItem(
        cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "include_dirs");
    for (const cJSON *folder = folders->child; folder->next /* not the stand-ins */;
         folder = folder->next)
        command = joined(command, WORDS(text("option=-I%s", folder->valuestring)));
    command = joined(command, WORDS("compile"));
    const char *expected = plain_output(command);
    assert_summary(run_expecting(command, expected), .compiles = 1);
    assert_summary(run_expecting(command, expected), .hits = 1);
}

TEST(misuse_gets_nvrtcs_own_answers) {
    const char *libraries[] = {own_nvrtc(daemon_start("a", NULL)), other_nvrtc()};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        assert_summary(run_both_ways(USER(libraries[i], CASE("names.cu"), SM_90,
                                          "kernel=img::blur<float, 3>", "misuse", "where")),
                       .compiles = 1, .hits = 4, .bypassed = 1);
}

TEST(what_only_the_real_library_can_do_goes_there) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    const char *const *command =
        USER(library, CASE("saxpy.cu"), SM_90, "callback", "option=--time=times.csv", "compile",
             CASE("saxpy.cu"), SM_90, "option=--create-pch=k.pch", "compile", CASE("saxpy.cu"),
             "option=--optix-ir", "compile");
    const char *expected = plain_output(command);
    assert_contains(expected, "called: 1");
    assert_int_equal(unlink("times.csv"), 0);
    assert_summary(run_expecting(command, expected), .bypassed = 4);
    assert_int_equal(access("times.csv", F_OK), 0);

    setenv("NVRTC_APPEND_FLAGS", "-DGAIN=2", 1);
    assert_summary(run_both_ways(USER(library, CASE("saxpy.cu"), "compile", "compile")),
                   .bypassed = 2, .warnings = 1);
}

TEST(an_edited_header_is_seen_with_either_nvrtc) {
    const char *libraries[] = {own_nvrtc(daemon_start("a", NULL)), other_nvrtc()};
    for (int round = 0; round < 6; round++) {
        write_text("gain.h", text("#define GAIN %d\n", round % 3 == 1));
        assert_summary(run_both_ways(USER(libraries[round / 3], CASE("header_gain.cu"), "name=k.cu",
                                          SM_90, "compile")),
                       .compiles = round % 3 < 2, .hits = round % 3 == 2);
    }
}

TEST(a_served_result_stays_when_the_real_compile_is_made_up_for) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    write_text("gain.h", "#define GAIN 3\n");
    assert_summary(
        run_both_ways(USER(library, CASE("header_gain.cu"), "name=k.cu", SM_90, "lose-header")),
        .compiles = 1);
}

TEST(a_program_that_reaps_orphans_ends_and_can_compile_again) {
    daemon_start("a", NULL);
    assert_summary(
        run_both_ways(USER(other_nvrtc(), CASE("saxpy.cu"), "reap", CASE("args.cu"), "compile")),
        .compiles = 2);
}

TEST(two_nvrtcs_in_one_process_each_give_their_own_output) {
    const char *own = own_nvrtc(daemon_start("a", NULL)),
               *other = text("library=%s", other_nvrtc());
    assert_summary(run_both_ways(USER(own, CASE("saxpy.cu"), SM_90, "compile", "reload", "compile",
                                      other, "compile", "reload", "compile")),
                   .compiles = 2, .hits = 2);
}

TEST(a_folder_that_does_not_exist_causes_no_miss_and_shows_in_the_log) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    for (int round = 0; round < 2; round++) {
        const char *name = text("name=%s/tmp%d/abc.cubin.cu", scratch_path("gone"), round * 1000);
        const char *const *command = USER(library, CASE("warns.cu"), name, SM_90, "compile");
        const char *expected = plain_output(command);
        assert_contains(expected, text("%s(", name + strlen("name=")));
        assert_summary(run_expecting(command, expected), .compiles = round == 0,
                       .hits = round == 1);
    }
    for (int round = 0; round < 2; round++) {
        write_text(text("there%d/gain.h", round), text("#define GAIN %d\n", round));
        assert_summary(run_both_ways(USER(library, CASE("header_gain.cu"),
                                          text("name=%s%d/k.cu", scratch_path("there"), round),
                                          SM_90, "compile")),
                       .compiles = 1);
    }
    write_text("file.cu", "#pragma message(__FILE__)\n__device__ char file[] = __FILE__;\n");
    assert_summary(
        run_both_ways(USER(library, "file=file.cu", "name=virtual/k.cu", SM_90, "compile")),
        .compiles = 1);
}

TEST(threads_and_forks_share_one_compile) {
    const char *libraries[] = {own_nvrtc(daemon_start("a", NULL)), other_nvrtc()};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        assert_summary(
            run_both_ways(USER(libraries[i], CASE("saxpy.cu"), SM_90, "threads", "fork", "compile",
                               CASE("args.cu"), SM_90, "compile", "children")),
            .compiles = 2, .hits = 10);
        assert_summary(summary_of(start_under_dropin(
                           USER(libraries[i], CASE("globals.cu"), SM_90, "threads-and-forks"))),
                       .compiles = 1, .hits = 15);
    }
}

TEST(a_program_may_close_every_descriptor) {
    daemon_start("a", NULL);
    assert_summary(run_both_ways(USER(other_nvrtc(), CASE("saxpy.cu"), "compile", CASE("args.cu"),
                                      "reuse-descriptors")),
                   .compiles = 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_program_that_opens_the_daemons_nvrtc),
        SCRATCH_TEST(a_program_that_opens_another_nvrtc),
        SCRATCH_TEST(a_program_linked_to_the_daemons_nvrtc),
        SCRATCH_TEST(a_program_linked_to_another_nvrtc_and_bound_at_its_start),
        SCRATCH_TEST(cuda_bindings_on_the_daemons_nvrtc),
        SCRATCH_TEST(cuda_bindings_on_another_nvrtc),
        SCRATCH_TEST(cub_sort_with_its_hundreds_of_headers),
        SCRATCH_TEST(misuse_gets_nvrtcs_own_answers),
        SCRATCH_TEST(what_only_the_real_library_can_do_goes_there),
        SCRATCH_TEST(an_edited_header_is_seen_with_either_nvrtc),
        SCRATCH_TEST(a_served_result_stays_when_the_real_compile_is_made_up_for),
        SCRATCH_TEST(a_program_that_reaps_orphans_ends_and_can_compile_again),
        SCRATCH_TEST(two_nvrtcs_in_one_process_each_give_their_own_output),
        SCRATCH_TEST(a_folder_that_does_not_exist_causes_no_miss_and_shows_in_the_log),
        SCRATCH_TEST(threads_and_forks_share_one_compile),
        SCRATCH_TEST(a_program_may_close_every_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
