/* Each release gives through kcache what it gives alone, as the daemon's NVRTC or a program's own.
 */
#include <stdlib.h>
#include <unistd.h>

#include "tests/releases/releases.h"
#include "tests/support/reference.h"

TEST(a_precompiled_header_is_made_and_changes_no_result) {
    const char *const options[] = {"-DPLAIN", "-rdc=true", "-lineinfo", "--no-display-error-number",
                                   "--brief-diagnostics=true"};
    write_text("h.h", "#warning early\nnamespace { __device__ int v = 3; }\n"
                      "template <class T> __device__ int late() { int unused; return v++; }\n"
                      "inline __device__ int f() { return late<int>(); }\n");
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        struct daemon *daemon = release_daemon("a", release, WORDS("--pch-threshold", "0"));
        for (size_t i = 0; i < COUNT_OF(options); i++) {
            for (int round = 0; round < 3; round++) {
                kcache_request request =
                    request_for(text("#include \"h.h\"\nextern \"C\" __global__ void k(int *p) { "
                                     "int idle; *p = f() + %d; }\n",
                                     round),
                                WORDS(options[i]));
                long before = status_count(daemon, "pch_compiles");
                if (round < 2) {
                    must_compile(daemon->client, request);
                    WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
                    continue;
                }
                assert_contains(kcache_module_log(compile_like_nvrtc(daemon, request), NULL),
                                "early");
                assert_int_equal(status_count(daemon, "pch_compiles"),
                                 before + !strstr(options[i], "brief"));
            }
        }
        daemon_stop(daemon);
    }
}

/* A worker counts the copies of the maker's name in the image, and releases could differ in that.
 */
TEST(a_header_that_hides_its_use_of_the_programs_name_gets_no_pch) {
    write_text("h.h", "#define CAT(a, b) a##b\nconst int size = sizeof CAT(__BAS, E_FILE__);\n");
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        struct daemon *daemon = release_daemon("a", release, WORDS("--pch-threshold", "0"));
        for (int round = 0; round < 3; round++) {
            compile_like_nvrtc(
                daemon,
                request_for(
                    text("#include \"h.h\"\n__global__ void k(int *p) { *p = size + %d; }\n",
                         round),
                    NULL));
            WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
        }
        assert_int_equal(status_count(daemon, "pch_compiles"), 0);
        daemon_stop(daemon);
    }
}

TEST(a_header_that_ends_with_pragma_pack_leaves_the_packing_that_it_should) {
    struct daemon *daemon = release_daemon("a", NEWEST, WORDS("--pch-threshold", "0"));
    write_text("h.h", "#pragma pack(push, 1)\nstruct Packed { char a; };\n#pragma pack(pop)\n");
    for (int round = 0; round < 3; round++) {
        compile_like_nvrtc(
            daemon, request_for(text("#include \"h.h\"\nstruct S { char a; int b; };\n__global__ "
                                     "void k(int *p) { *p = sizeof(S) + %d; }\n",
                                     round),
                                NULL));
        WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
    }
}

static void check_miss_and_hit(const char *const *command, const char *part_of_output) {
    const char *expected = plain_output(command);
    assert_contains(expected, "compile: 0");
    assert_contains(expected, part_of_output);
    assert_summary(run_expecting(command, expected), .compiles = 1);
    assert_summary(run_expecting(command, expected), .hits = 1);
}

TEST(every_output_is_nvrtcs_own) {
    for (enum release daemons = 0; daemons < RELEASE_COUNT; daemons++) {
        struct daemon *daemon = release_daemon("a", daemons, NULL);
        write_text("k.cu", KERNEL);
        check_miss_and_hit(RELEASE_USER(OLDEST, "-arch=sm_100"), "LTOIR: 0 bytes");
        check_miss_and_hit(RELEASE_USER(NEWEST, "-arch=sm_100", "--fno-signed-zeros",
                                        "-Wconversion", "-Werror=reorder"),
                           "TileIR: 0 bytes");
        write_text("k.cu", KERNEL TILE_KERNEL);
        check_miss_and_hit(RELEASE_USER(NEWEST, "-arch=sm_100", "-std=c++20", "--enable-tile"),
                           "LTOIR: 0 bytes");
        check_miss_and_hit(RELEASE_USER(NEWEST, "-arch=sm_100", "-std=c++20", "--tile-only"),
                           "CUBIN: 0 bytes");
        daemon_stop(daemon);
    }
}

TEST(tile_ir_is_an_output_like_the_others) {
    release_daemon("a", NEWEST, NULL);
    write_text("k.cu", KERNEL "extern \"C\" " TILE_KERNEL);
#define COMPILE_TILES(...)                                                                         \
    run(WORDS(built("kcache"), "compile", "k.cu", "--arch", "sm_100", __VA_ARGS__, "-std=c++20"))
    const struct process *both =
        COMPILE_TILES("--kernel", "tiled", "-o", "k.cubin", "--", "--enable-tile");
    assert_contains(expect(both, 0), ", Tile IR ");
    assert_contains(both->err, "tile kernels are in the Tile IR alone");
    expect(COMPILE_TILES("-o", "both.tileir", "--", "--enable-tile"), 0);
    const cJSON *only =
        parse_json(expect(COMPILE_TILES("--json", "-o", "only", "--", "--tile-only"), 0));
    assert_int_equal(json_number(only, "tileir_bytes"), read_bytes("only").size);
    assert_string_equal(json_string(only, "log"), "");
    for (const char *const *file = WORDS("both.tileir", "only"); *file; file++)
        assert_true(span_contains(read_bytes(*file), "TileIR") &&
                    span_contains(read_bytes(*file), "tiled"));
    expect(COMPILE_TILES("-o", "none.cubin", "--", "--tile-only"), 1);
    assert_contains(expect(COMPILE_TILES("--emit", "cubin", "--", "--tile-only"), 1),
                    "--emit tileir");
    assert_contains(
        expect(COMPILE_TILES("--link", case_path("extern_def.cu"), "--", "--enable-tile"), 1),
        "Tile IR");
#undef COMPILE_TILES
}

TEST(tile_ir_has_the_working_directory) {
    const char *const *command = RELEASE_USER(NEWEST, "-arch=sm_100", "-std=c++20", "--tile-only");
    const char *outputs[2];
    release_daemon("a", NEWEST, NULL);
    for (int i = 0; i < 2; i++) {
        write_text(text("%s/k.cu", scratch_path(text("place%d", i))), TILE_KERNEL);
        assert_int_equal(chdir(scratch_path(text("place%d", i))), 0);
        outputs[i] = plain_output(command);
        assert_summary(run_expecting(command, outputs[i]), .compiles = 1);
    }
    assert_string_not_equal(outputs[0], outputs[1]);
}

TEST(warning_options_reach_a_release_that_has_them) {
    const char *source = "struct S { int a, b; __device__ S(long long x) : b(x), a(1) {} };\n"
                         "__global__ void k(int *p, long long x) { *p = S(x).b; }\n";
    struct daemon *newest = release_daemon("a", NEWEST, NULL),
                  *oldest = release_daemon("b", OLDEST, NULL);
    assert_string_equal(
        kcache_module_log(must_compile(newest->client, request_for(source, NULL)), NULL), "");
    for (const char *const *option = WORDS("-Wreorder", "-Wconversion"); *option; option++) {
        kcache_request request = request_for(source, WORDS(*option));
        assert_contains(kcache_module_log(compile_like_nvrtc(newest, request), NULL), "warning #");
        assert_contains(kcache_module_log(compile_like_nvrtc(oldest, request), NULL),
                        strcmp(*option, "-Wreorder") == 0 ? "warning #" : "dropped -Wconversion: ");
    }
    const char *const *errors[] = {WORDS("-Werror", "reorder"), WORDS("-Wreorder -Werror -O3"),
                                   WORDS("-Wconversion -Werror all-warnings"),
                                   WORDS("--warning-as-error=conversion")};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        kcache_request request = request_for(source, errors[i]);
        assert_contains(must_fail(newest->client, request, KCACHE_ERROR_COMPILE)->log,
                        "k.cu(1): error");
        if (!strstr(errors[i][0], "conversion"))
            assert_contains(must_fail(oldest->client, request, KCACHE_ERROR_COMPILE)->log,
                            "k.cu(1): error");
    }
    assert_contains(
        must_fail(oldest->client, request_for(source, errors[3]), KCACHE_ERROR_INVALID)->message,
        "--diag-error");
}

TEST(an_option_that_prints_or_writes_goes_to_the_real_library) {
    release_daemon("a", NEWEST, NULL);
    write_text("k.cu", KERNEL);
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        const char *const *command = RELEASE_USER(release, "-arch=sm_90", "-Xptxas=--version");
        const char *expected = plain_output(command);
        assert_contains(expected, "Ptx optimizing assembler");
        assert_summary(run_expecting(command, expected), .bypassed = 1);
        command = RELEASE_USER(release, "-arch=sm_90", "-Xcudafe=--list=listing.txt");
        expected = plain_output(command);
        assert_int_equal(unlink("listing.txt"), 0);
        assert_summary(run_expecting(command, expected), .bypassed = 1);
        assert_int_equal(unlink("listing.txt"), 0);
    }
}

TEST(state_of_the_process_that_changes_the_output_keeps_the_cache_out) {
    const char *const *command = RELEASE_USER(NEWEST, "-arch=sm_100");
    release_daemon("a", NEWEST, NULL);
    write_text("k.cu", "__device__ wchar_t wide[] = L\"\xc3\xa9\";\n#warning \xc3\xa9\n"
                       "__global__ void k(double *p) { p[0] = sin(1.1) + pow(1.1, 2.3); p[1] = "
                       "0.3; p[2] = exp(-720.0); p[3] = sqrt(1e-310); }\n");
    const char *usual = plain_output(command);
    assert_summary(run_expecting(command, usual), .compiles = 1);
    assert_summary(run_both_ways(joined(command, WORDS("utf-8"))), .hits = 1);
    const char *const *changed[] = {
        joined(command, WORDS("round-up")), joined(command, WORDS("flush-denormals")),
        joined(WORDS("env", "FINALIZER_USE_LEGACY_ELF_BUILDER=1"), command)};
    for (size_t i = 0; i < COUNT_OF(changed); i++) {
        const char *expected = plain_output(changed[i]);
        assert_summary(run_expecting(changed[i], expected), .bypassed = 1, .warnings = 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_precompiled_header_is_made_and_changes_no_result),
        SCRATCH_TEST(a_header_that_hides_its_use_of_the_programs_name_gets_no_pch),
        SCRATCH_TEST(a_header_that_ends_with_pragma_pack_leaves_the_packing_that_it_should),
        SCRATCH_TEST(every_output_is_nvrtcs_own),
        SCRATCH_TEST(tile_ir_is_an_output_like_the_others),
        SCRATCH_TEST(tile_ir_has_the_working_directory),
        SCRATCH_TEST(warning_options_reach_a_release_that_has_them),
        SCRATCH_TEST(an_option_that_prints_or_writes_goes_to_the_real_library),
        SCRATCH_TEST(state_of_the_process_that_changes_the_output_keeps_the_cache_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
