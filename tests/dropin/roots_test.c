/* Another temporary folder or another venv hits, unless the code can tell where it lies. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/check.h"
#include "tests/support/daemon.h"
#include "tests/support/dropin.h"
#include "tests/support/scratch.h"

#define SM_90 "option=-arch=sm_90"
#define NO_WORDS ((const char *const[]){NULL})

static const char uses_gain[] = "#include \"gain.h\"\n__global__ void k(int *p) { *p *= GAIN; }\n";

/* The test's own folder is beneath /tmp, so every folder in it is a temporary one. Their names have
 * different lengths, for the code that measures them. */
static const char *folder(int round) {
    return scratch_path(text("tmp%.*s", round + 1, "abcdefgh"));
}

static const char *packages(int round) {
    return text("%s/lib/python3.12/site-packages", folder(round));
}

/* As CuPy 13 compiles: the source is in a new folder, and on disk while NVRTC runs. */
static const char *const *in_folder(const char *library, int round, const char *source) {
    const char *path = text("%s/kern.cu", folder(round));
    write_text(path, source);
    return joined(USER(library, text("file=%s", path), text("name=%s", path), SM_90), NO_WORDS);
}

static struct summary compile_with(const char *const *command, const char *const *more) {
    return run_both_ways(joined(joined(command, more), WORDS("compile")));
}

TEST(another_temporary_folder_hits_and_has_its_own_name_in_the_log) {
    const char *libraries[] = {own_nvrtc(daemon_start("a", NULL)), other_nvrtc()};
    for (int round = 0; round < 6; round++) {
        write_text(text("%s/gain.h", folder(round)),
                   text("#warning of the header\n#define GAIN %d\n", round % 3 == 2));
        const char *const *command =
            joined(in_folder(libraries[round / 3], round, uses_gain), WORDS("compile"));
        const char *expected = plain_output(command);
        assert_contains(expected, text("%s/gain.h(1)", folder(round)));
        assert_summary(run_expecting(command, expected), .compiles = round % 3 != 1,
                       .hits = round % 3 == 1);
    }
}

TEST(a_compile_error_moves_too) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    for (int round = 0; round < 2; round++)
        assert_summary(compile_with(in_folder(library, round, "nonsense"), NO_WORDS),
                       .compiles = round == 0, .hits = round == 1);
}

TEST(the_same_package_in_another_venv_hits_however_the_option_is_spelled) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    write_text("k.cu", uses_gain);
    for (int round = 0; round < 3; round++) {
        const char *include = text("%s/package/include", packages(round));
        write_text(text("%s/gain.h", include), "#pragma once\n#include \"../value.h\"\n");
        write_text(text("%s/../value.h", include), text("#define GAIN %d\n", round / 2));
        const char *const *spellings[] = {
            WORDS(text("option=-I%s", include)),
            WORDS("option=-I", text("option=%s/", include)),
            WORDS(text("option=--include-path=%s", include),
                  text("option=--pre-include=%s/gain.h", include)),
        };
        for (size_t i = 0; i < COUNT_OF(spellings); i++)
            assert_summary(compile_with(USER(library, "file=k.cu", SM_90), spellings[i]),
                           .compiles = round != 1, .hits = round == 1);
    }
}

/* CuPy's hash covers the options, and so the place where it is installed. */
TEST(a_generated_file_name_does_not_count_and_a_chosen_one_does) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    const char *names[] = {"0123456789abcdef01.cubin.cu", "fedcba9876543210fe.cubin.cu",
                           "tmpa_3kq9zx.cu", "one.cu", "two.cu"};
    for (int round = 0; round < (int)COUNT_OF(names); round++) {
        const char *path = text("%s/%s", folder(round), names[round]);
        write_text(text("%s/gain.h", folder(round)), "#define GAIN 2\n");
        write_text(path, text("#warning of the source\n%s", uses_gain));
        assert_summary(run_both_ways(USER(library, text("file=%s", path), text("name=%s", path),
                                          SM_90, "compile")),
                       .compiles = round == 0 || round > 2, .hits = round == 1 || round == 2);
    }
}

TEST(a_header_above_a_root_or_new_in_it_is_seen) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    const char *source =
        "#if __has_include(\"deep/er/gain.h\")\n#include \"deep/er/gain.h\"\n#else\n"
        "#include \"../gain.h\"\n#endif\n__device__ int gain = GAIN;\n";
    for (int round = 0; round < 5; round++) {
        write_text("gain.h", text("#define GAIN %d\n", round / 2));
        if (round == 3)
            write_text(text("%s/deep/er/gain.h", folder(round)), "#define GAIN 7\n");
        assert_summary(compile_with(in_folder(library, round, source), NO_WORDS), .compiles = 1);
    }
}

TEST(namesakes_above_two_roots_or_the_working_directory_are_both_read) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    write_text("a/value.h", "#pragma once\n#define FIRST 1\n");
    write_text("a/b/value.h", "#pragma once\n#define SECOND 2\n");
    write_text("a/include/first.h", "#include \"../value.h\"\n");
    write_text("a/b/include/second.h", "#include \"../value.h\"\n");
    const char *const includes[] = {"#include <first.h>\n#include <second.h>",
                                    "#include \"../value.h\"\n#include \"../../value.h\""};
    for (size_t i = 0; i < COUNT_OF(includes); i++) {
        write_text("a/b/include/k.cu",
                   text("%s\n__device__ int sum = FIRST + SECOND;", includes[i]));
        const char *const *command =
            USER(library, text("chdir=%s", scratch_path("a/b/include")), "file=k.cu", SM_90,
                 text("option=-I%s", scratch_path("a/include")),
                 text("option=-I%s", scratch_path("a/b/include")), "compile");
        const char *expected = plain_output(command);
        assert_contains(expected, "compile: 0");
        assert_summary(run_expecting(command, expected), .compiles = 1);
        assert_summary(run_expecting(command, expected), .hits = 1);
    }
}

TEST(a_projects_own_header_is_not_trusted_for_its_name_and_asking_again_counts_once) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const names[] = {"assert.h", "crt/mine.h", "cub/cub.cuh"};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        write_text(text("%s/%s", folder(0), names[i / 2]), "#define SIZE sizeof(__FILE__)\n");
        const char *source = text("#include \"%s\"\n__device__ int size = SIZE;", names[i / 2]);
        assert_summary(compile_with(in_folder(own_nvrtc(daemon), 0, source), NO_WORDS),
                       .compiles = i % 2 == 0, .hits = i % 2);
    }
    assert_int_equal(status_count(daemon, "error_hits"), 0);
}

TEST(code_that_uses_its_path_gets_the_real_one) {
    static const struct {
        const char *source, *header, *option;
    } cases[] = {
        {"__device__ char path[] = __FILE__;", "", "-w"},
        {"", "__device__ int size = sizeof(__FILE__);", "-w"},
        {"__device__ int size = sizeof(HERE);", "#define HERE THERE\n#define THERE \\\n __FILE__\n",
         "-w"},
        {"", "__device__ int size = sizeof(HERE);", "-DHERE=__FILE__"},
        {"", "__device__ int size = sizeof(__BASE_FILE__);", "-w"},
        {"", "#define OUT std::cout\n__device__ int size = sizeof(__FILE__);", "-w"},
        {"", "static_assert(sizeof(__FILE__) % 2, \"even\");", "-w"},
        {"__global__ void k(const char **p) { *p = caller(); }",
         "__device__ const char *caller(const char *f = __builtin_FILE()) { return f; }", "-w"},
        {"", "#define GLUE(a, b) a##b\n__device__ char path[] = GLUE(__FI, LE__);", "-w"},
    };
    const char *library = own_nvrtc(daemon_start("a", NULL));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int round = 0; round < 3; round++) {
            write_text(text("%s/h.h", folder(round % 2)), cases[i].header);
            const char *source = text("#include \"h.h\"\n%s\n// %zu\n", cases[i].source, i);
            assert_summary(compile_with(in_folder(library, round % 2, source),
                                        WORDS(text("option=%s", cases[i].option))),
                           .compiles = round < 2, .hits = round == 2);
        }
    }
}

TEST(host_output_and_a_macro_that_is_never_expanded_do_not_keep_code_in_place) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    for (int round = 0; round < 2; round++) {
        write_text(text("%s/gain.h", folder(round)),
                   "#ifndef TRACE // of __FILE__\n#define TRACE "
                   "printf(__FILE__)\n#endif\n#define GAIN 2\n"
                   "#ifndef __CUDACC_RTC__\n#define LOG { std::cout << __FILE__; }\n"
                   "void f() { LOG fprintf(stderr, \"%s;\",\n__FILE__); }\n#endif\n");
        assert_summary(compile_with(in_folder(library, round, uses_gain), NO_WORDS),
                       .compiles = round == 0, .hits = round == 1);
    }
}

static struct process *under_kcache(const char *flag, const char *const *command) {
    return run(joined(WORDS(built("kcache"), "run", "--summary", flag), command));
}

TEST(line_tables_and_asserts_move_unless_exact_paths_are_asked_for) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    setenv("SHOW_PTX", "1", 1);
    for (int round = 0; round < 2; round++) {
        const char *const *command =
            joined(in_folder(library, round, "__global__ void k(int *p) { assert(*p); }"),
                   WORDS(text("chdir=%s", folder(round)), "option=-lineinfo", "compile"));
        require(utimensat(AT_FDCWD, text("%s/kern.cu", folder(round)),
                          (struct timespec[]){{1000 + round, 0}, {1000 + round, 0}}, 0) == 0);
        struct process *moved = under_kcache("--", command);
        assert_summary(summary_of(moved), .compiles = round == 0, .hits = round == 1);
        assert_contains(moved->out, "\"/kcache-root-0/kern.cu\"");
        struct process *exact = under_kcache("--exact-paths", command);
        assert_summary(summary_of(exact), .compiles = 1);
        assert_string_equal(exact->out, plain_output(command));
    }
}

TEST(relocatable_and_debug_code_keeps_its_own_name) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    const char *source = "namespace { __device__ int count; }\n__global__ void k() { count++; }";
    const char *options[] = {"option=-rdc=true", "option=-dlto", "option=-G"};
    for (size_t i = 0; i < 2 * COUNT_OF(options); i++)
        assert_summary(compile_with(in_folder(library, (int)i % 2, source), WORDS(options[i / 2])),
                       .compiles = 1);
}

TEST(an_in_memory_header_that_is_named_by_a_full_path_is_still_found) {
    const char *library = own_nvrtc(daemon_start("a", NULL));
    write_text(text("%s/gain.h", folder(0)), "#define GAIN 2\n");
    assert_summary(compile_with(in_folder(library, 0, uses_gain),
                                WORDS(text("header=%s/gain.h=#define GAIN 3", folder(0)))),
                   .compiles = 1);
}

TEST(frozen_folders_do_not_mix_up_two_roots_in_one_process) {
    const char *const *command = USER(own_nvrtc(daemon_start("a", NULL)), "where");
    command = joined(command, NO_WORDS);
    write_text("k.cu", uses_gain);
    setenv("KCACHE_FROZEN", scratch_path(""), 1);
    for (int round = 0; round < 5; round++) {
        write_text(text("%s/gain.h", packages(round / 4)), text("#define GAIN %d\n", round / 4));
        command = joined(command, WORDS("file=k.cu", SM_90,
                                        text("option=-I%s", packages(round / 4)), "compile"));
    }
    assert_summary(run_both_ways(command), .compiles = 2, .hits = 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(another_temporary_folder_hits_and_has_its_own_name_in_the_log),
        SCRATCH_TEST(a_compile_error_moves_too),
        SCRATCH_TEST(the_same_package_in_another_venv_hits_however_the_option_is_spelled),
        SCRATCH_TEST(a_generated_file_name_does_not_count_and_a_chosen_one_does),
        SCRATCH_TEST(a_header_above_a_root_or_new_in_it_is_seen),
        SCRATCH_TEST(namesakes_above_two_roots_or_the_working_directory_are_both_read),
        SCRATCH_TEST(
            a_projects_own_header_is_not_trusted_for_its_name_and_asking_again_counts_once),
        SCRATCH_TEST(code_that_uses_its_path_gets_the_real_one),
        SCRATCH_TEST(host_output_and_a_macro_that_is_never_expanded_do_not_keep_code_in_place),
        SCRATCH_TEST(line_tables_and_asserts_move_unless_exact_paths_are_asked_for),
        SCRATCH_TEST(relocatable_and_debug_code_keeps_its_own_name),
        SCRATCH_TEST(an_in_memory_header_that_is_named_by_a_full_path_is_still_found),
        SCRATCH_TEST(frozen_folders_do_not_mix_up_two_roots_in_one_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
