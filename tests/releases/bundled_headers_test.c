/* --use-bundled-headers, which the newest NVRTC has and the oldest lacks. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/releases/releases.h"
#include "tests/support/reference.h"

/* It uses a header of CUDA's and one of CCCL's, and draws a warning that names the second. */
#define SOURCE                                                                                     \
    "#include <vector_types.h>\n#include <cuda/std/__cccl/version.h>\n"                            \
    "const int version = CCCL_VERSION;\n#define CCCL_VERSION 7\n"                                  \
    "#if __has_include(<mine.h>)\n#warning mine is there\n#endif\n"                                \
    "extern \"C\" __global__ void k(int *p) { *p = version; }\n"

static const char *option_for(const char *folder) {
    return text("--use-bundled-headers=%s", folder);
}

static bool is_installed(const char *folder) {
    return access(text("%s/cccl/cub/cub.cuh", folder), F_OK) == 0;
}

TEST(libmathdxs_random_folder_hits_and_stays_empty) {
    const char *first = scratch_path("nvrtc_bundled_headers_first");
    write_text("k.cu", SOURCE);
    const char *alone =
        plain_output(RELEASE_USER(NEWEST, "-arch=compute_90", "-dlto", option_for(first)));
    assert_contains(alone, "compile: 0");
    assert_contains(alone, text("%s/cccl/cuda/", first));
    for (enum release daemons = 0; daemons < RELEASE_COUNT; daemons++) {
        struct daemon *daemon = release_daemon("a", daemons, NULL);
        for (int round = 0; round < 2; round++) {
            const char *folder = round == 1 ? first : scratch_path("nvrtc_bundled_headers_other");
            expect(run(WORDS("rm", "-rf", folder)), 0);
            assert_int_equal(mkdir(folder, 0700), 0);
            const char *const *command =
                RELEASE_USER(NEWEST, "-arch=compute_90", "-dlto", option_for(folder));
            assert_summary(round == 1 ? run_expecting(command, alone)
                                      : summary_of(start_under_dropin(command)),
                           .compiles = round == 0, .hits = round == 1);
            assert_int_equal(rmdir(folder), 0);
        }
        daemon_stop(daemon);
    }
}

TEST(any_other_folder_is_installed_and_then_trusted_as_nvrtc_trusts_it) {
    const char *folder = scratch_path("kept");
    const char *const *command = RELEASE_USER(NEWEST, "-arch=sm_90", option_for(folder));
    release_daemon("a", OLDEST, NULL);
    write_text("k.cu", SOURCE);
    assert_summary(summary_of(start_under_dropin(
                       RELEASE_USER(NEWEST, "-arch=sm_90", option_for(scratch_path("earlier"))))),
                   .compiles = 1);
    struct process *fresh = start_under_dropin(command);
    assert_summary(summary_of(fresh), .hits = 1);
    assert_true(is_installed(folder));
    assert_string_equal(fresh->out, plain_output(command));
    assert_summary(run_both_ways(command), .hits = 1);

    write_text("kept/cccl/cuda/std/__cccl/version.h", "#define CCCL_VERSION 1\n");
    const char *edited = plain_output(command);
    assert_string_not_equal(edited, fresh->out);
    assert_summary(run_expecting(command, edited), .compiles = 1);

    write_text("kept/.nvrtc_headers_version", "format_version=1\ncuda_major=12\ncuda_minor=0\n");
    const char *refused = plain_output(command);
    assert_contains(refused, "version mismatch");
    assert_summary(run_expecting(command, refused), .bypassed = 1);
    assert_summary(run_both_ways(RELEASE_USER(OLDEST, option_for(scratch_path("never")))),
                   .bypassed = 1);
}

TEST(debug_information_names_headers_that_exist) {
    const char *folder = scratch_path("nvrtc_bundled_headers_debug");
    const char *const *command = RELEASE_USER(NEWEST, "-arch=sm_90", "-G", option_for(folder));
    release_daemon("a", NEWEST, NULL);
    write_text("k.cu", "#include <cuda_fp16.h>\n__global__ void k(__half *p) { *p = hsin(*p); }\n");
    assert_int_equal(mkdir(folder, 0700), 0);
    struct process *cached = start_under_dropin(command);
    assert_summary(summary_of(cached), .compiles = 1);
    assert_true(is_installed(folder));
    assert_string_equal(cached->out, plain_output(command));
}

TEST(the_library_lays_the_headers_over_the_folder_and_writes_nothing) {
    struct daemon *daemon = release_daemon("a", NEWEST, NULL);
    kcache_request request = request_for(SOURCE, WORDS("--use-bundled-headers", "./mixed/"));
    const kcache_module *first = must_compile(daemon->client, request);
    assert_lacks(kcache_module_log(first, NULL), "mine is there");
    assert_int_equal(access("mixed", F_OK), -1);

    /* NVRTC overwrites the one and leaves the other. The comparison has it install them for real.
     */
    write_text("mixed/cccl/cuda/std/__cccl/version.h", "#error stale\n");
    write_text("mixed/mine.h", "");
    assert_contains(kcache_module_log(compile_like_nvrtc(daemon, request), NULL), "mine is there");
    assert_true(is_installed("mixed"));
    write_text("mixed/cccl/cuda/std/__cccl/version.h", "#define CCCL_VERSION 1\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
    write_text("mixed/.nvrtc_headers_version", "\nformat_version=1\ncuda_major=12\ncuda_minor=0\n");
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_INVALID)->message,
                    "another folder");

    write_text("outside.h", "");
    const char *const *absent = WORDS(option_for("absent"));
    must_compile(daemon->client, request_for("#include <cccl/../vector_types.h>\n" KERNEL, absent));
    must_fail(daemon->client, request_for("#include <../outside.h>\n" KERNEL, absent),
              KCACHE_ERROR_INVALID);
    must_fail(daemon->client, request_for(KERNEL, WORDS(option_for("one"), option_for("two"))),
              KCACHE_ERROR_INVALID);
}

TEST(they_can_be_precompiled) {
    struct daemon *daemon = release_daemon("a", NEWEST, WORDS("--pch-threshold", "0"));
    const char *const *options = WORDS(option_for("headers"));
    const char *start = "#include <cuda/std/cstdint>\n" KERNEL
                        "#include <cuda/std/cstdint>\n#include <cuda/std/cstddef>\n";
    for (int round = 0; round < 2; round++)
        must_compile(daemon->client, request_for(text("%s// %d\n", start, round), options));
    WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
    long before = status_count(daemon, "pch_compiles");
    compile_like_nvrtc(daemon, request_for(start, options));
    assert_int_equal(status_count(daemon, "pch_compiles"), before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(libmathdxs_random_folder_hits_and_stays_empty),
        SCRATCH_TEST(any_other_folder_is_installed_and_then_trusted_as_nvrtc_trusts_it),
        SCRATCH_TEST(debug_information_names_headers_that_exist),
        SCRATCH_TEST(the_library_lays_the_headers_over_the_folder_and_writes_nothing),
        SCRATCH_TEST(they_can_be_precompiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
