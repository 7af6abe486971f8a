/* Options as people type them for nvcc, CuPy and PyCUDA. */
#include <unistd.h>

#include "tests/support/reference.h"

static const char source[] = "#if __has_include(<gain.h>)\n#include <gain.h>\n#endif\n"
                             "__global__ void k(float *p) { *p /= 3; }\n";

TEST(spellings_of_one_option_share_an_entry) {
    const char *const *const groups[][12] = {
        {WORDS("-Imy dir"), WORDS("-I", "my dir"), WORDS("-I\"my dir\""), WORDS("-I 'my dir/'"),
         WORDS("--include-path=my dir"), WORDS("\"-Imy dir\""), WORDS("-I./my dir"),
         WORDS("-I.//my dir/.//"), WORDS("-Xcompiler", "-I'my dir'")},
        {WORDS("-Ia", "-isystem", "b"), WORDS("-isystem=b", "-Ia"), WORDS("-Ia -Ib -isystem ./b/"),
         WORDS("-isystemb", "-I", "a")},
        {WORDS("-DC=(1,\"2\")"), WORDS("-DC=(1\\,\\\"2\\\")")},
        {WORDS("-DA=1"), WORDS("-DA=1 -arch=sm_90"), WORDS("-D", "A=1"),
         WORDS("--define-macro=A=1"), WORDS(" -D A=1\r\n"), WORDS("-Xcompiler=-DA=1"),
         WORDS("-Xcompiler", "\"-Wall -DA=1\""), WORDS("-DA=1", "-maxrregcount=0")},
        {WORDS("--std=c++20"), WORDS("-std=c++20"), WORDS("-std", "c++20"), WORDS("-std=gnu++20")},
        {WORDS("--use_fast_math"), WORDS("-use_fast_math"), WORDS("--use-fast-math", "-O3")},
        {WORDS("-rdc=true"), WORDS("-dc"), WORDS("-rdc", "true"),
         WORDS("--device-c", "-lcudadevrt"), WORDS("-rdc")},
        {WORDS("--ftz=true"), WORDS("-ftz=1"), WORDS("-ftz")},
        {WORDS("-lineinfo"), WORDS("--generate-line-info"), WORDS("\t-lineinfo\n")},
        {WORDS("--maxrregcount=32"), WORDS("-maxrregcount", "32"), WORDS("--maxrregcount 32")},
        {WORDS("-Xptxas=-O2", "-Xptxas=--warn-on-spills"), WORDS("-Xptxas", "-O2,--warn-on-spills"),
         WORDS("--ptxas-options=\"-O2 --warn-on-spills\"")},
        {WORDS("-DB"), WORDS("-DB", "-arch=sm_90"), WORDS("-arch=native", "-DB"),
         WORDS("-DB", "-gencode", "arch=compute_90,code=[sm_90,compute_90]"),
         WORDS("-arch=compute_90", "-code=sm_90", "-DB"), WORDS("--gpu-architecture 9.0 -DB")},
    };
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("my dir/gain.h", "__device__ int gain;\n");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const kcache_module *first = compile_like_nvrtc(daemon, request_for(source, groups[i][0]));
        assert_int_equal(kcache_module_header(first, 0) != NULL, i == 0);
        for (size_t j = 1; groups[i][j]; j++)
            assert_string_equal(
                kcache_module_id(must_compile(daemon->client, request_for(source, groups[i][j]))),
                kcache_module_id(first));
    }
    assert_int_equal(status_count(daemon, "compiles"), COUNT_OF(groups));
}

TEST(a_macros_value_is_left_alone) {
    const char *checks =
        "static_assert(sizeof(TEXT) == 9 && DIFFERENCE == 4 && NEGATIVE == -1, \"\");";
    must_compile(
        daemon_start("a", NULL)->client,
        request_for(checks, WORDS("-DTEXT=\"a -O3 -w\"", "-DDELTA=1", "-Dlanes=1",
                                  "-DDIFFERENCE=(6 -DELTA) -lanes", "-DNEGATIVE= -DELTA")));
}

TEST(what_nvcc_would_read_otherwise_is_noted) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *needs_both = "#ifndef FAST\n#error\n#endif\nstatic_assert(N == 4, \"\");";
    const kcache_module *module =
        must_compile(daemon->client, request_for(needs_both, WORDS("-DN=4 -DFAST -O3")));
    assert_contains(kcache_module_log(module, NULL), "ended the macro -DN=4");
    must_compile(daemon->client,
                 request_for(needs_both, WORDS("-Xptxas -v -O2 -DN=4", "-DFAST", "-Wno-unused")));
    assert_contains(must_fail(daemon->client, request_for(needs_both, WORDS("-DN=4,FAST")),
                              KCACHE_ERROR_COMPILE)
                        ->log,
                    "kept the commas of -DN=4,FAST");
    module = must_compile(
        daemon->client, request_for(source, WORDS("-dopt=off", "-arch=compute_80", "-code=sm_90")));
    assert_contains(kcache_module_log(module, NULL), "dropped -dopt=off");
}

TEST(a_dropped_option_is_noted_for_the_request_that_had_it) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *options = WORDS("-O3", "--source-in-ptx", "-lcudadevrt", "-Xcompiler",
                                       "-fPIC", "-m64", "-L/lib", "-lcudart");
    const char *log =
        kcache_module_log(must_compile(daemon->client, request_for(source, options)), NULL);
    for (const char *const *option = options; *option; option++) {
        if (strcmp(*option, "-fPIC") != 0)
            assert_contains(log, text("kcache: note: dropped %s: ", *option));
    }
    const kcache_module *plain = must_compile(daemon->client, request_for(source, NULL));
    assert_origin(plain, "memory");
    assert_string_equal(kcache_module_log(plain, NULL), "");
    assert_contains(
        must_fail(daemon->client, request_for("oops", options), KCACHE_ERROR_COMPILE)->log,
        "dropped -O3");
}

TEST(relaxed_constexpr_code_compiles) {
    must_compile(daemon_start("a", NULL)->client,
                 request_for("#ifndef __CUDACC_RELAXED_CONSTEXPR__\n#error\n#endif\n"
                             "constexpr int twice(int x) { return 2 * x; }\n"
                             "__global__ void k(int *p) { *p = twice(*p); }",
                             WORDS("--expt-relaxed-constexpr")));
}

TEST(what_cannot_be_honoured_is_refused_by_name) {
    const char *const *pairs =
        WORDS("--time=t.csv", "writes a file", "--keep", "writes a file", "-o x.cubin",
              "writes a file", "-Xptxas=-v,-o,x", "writes a file", "--create-pch=x",
              "precompiled header", "-lcublas", "since CUDA 10", "-lmine", "--link", "-arch=all",
              "one arch", "-gencode=arch=compute_80,code=[sm_80,sm_86]", "one arch", "--ftz=maybe",
              "true or false", "-m32", "only nvcc", "-Xnvlink=-kernels-used=k", "nvJitLink",
              "-Xcompiler=\"-DA", "not closed");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2) {
        const char *message =
            must_fail(daemon->client, request_for(source, WORDS(pairs[0])), KCACHE_ERROR_INVALID)
                ->message;
        assert_contains(message, pairs[0]);
        assert_contains(message, pairs[1]);
    }
    assert_contains(
        must_fail(daemon->client, request_for(source, WORDS("--bogus")), KCACHE_ERROR_COMPILE)
            ->message,
        "--bogus");
    assert_contains(expect(COMPILE(case_path("device_blas.cu"), "--", "-lcublas", "-lcublas_device",
                                   "-lcudadevrt", "-dlink"),
                           1),
                    "cuBLASDx or CUTLASS");
}

TEST(a_host_option_that_would_change_device_code_is_refused) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *option =
             WORDS("@more", "-ffile-prefix-map=a=b", "-iprefix", "-D", "-funsigned-char");
         *option; option++)
        assert_contains(must_fail(daemon->client, request_for(source, WORDS("-Xcompiler", *option)),
                                  KCACHE_ERROR_INVALID)
                            ->message,
                        *option);
}

TEST(warnings_become_errors_by_kind) {
    const char *const *pairs =
        WORDS("all-warnings", "__global__ void k() { int unused; }", "reorder",
              "struct S { int a, b; __device__ S() : b(1), a(2) {} }; __global__ void k() {}",
              "deprecated-declarations",
              "[[deprecated]] __device__ void old(); __global__ void k() { sizeof(&old); }",
              "cross-execution-space-call,missing-launch-bounds", "__global__ void k() {}");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2) {
        must_compile(daemon->client, request_for(pairs[1], NULL));
        must_fail(daemon->client, request_for(pairs[1], WORDS("-Werror", pairs[0])),
                  KCACHE_ERROR_COMPILE);
        must_compile(daemon->client, request_for("__global__ void __launch_bounds__(1) k() {}",
                                                 WORDS("-Werror", pairs[0])));
    }
}

TEST(an_options_file_is_read_anew_for_each_request) {
    const char *named = "extern \"C\" __global__ void NAME() {}";
    const struct {
        struct span contents;
        const char *name;
    } files[] = {{span_text("-DNAME=plain"), "plain"},
                 {span_text("\xef\xbb\xbf-O3 \\\r\n\t-D\r\nNAME=marked\r\n\r\n"), "marked"},
                 {span_of("\xff\xfe-\0D\0N\0A\0M\0E\0=\0w\0", 18), "w"}};
    kcache_client *client = NULL;
    daemon_start("a", NULL);
    assert_ok(kcache_connect(NULL, &client)); /* one that serves repeats by itself */
    at_end((void (*)(void *))kcache_disconnect, client);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_bytes("my options", files[i].contents);
        const kcache_module *module =
            must_compile(client, request_for(named, WORDS("--options-file=my options")));
        assert_string_equal(kcache_module_kernel(module, 0)->name, files[i].name);
    }
    write_text("loop", "-optf loop");
    write_text("open", "-DA=\"b");
    const struct {
        const char *path, *cause;
        kcache_code code;
    } faults[] = {{"absent", "absent: No such file", KCACHE_ERROR_FILE},
                  {"loop", "names itself", KCACHE_ERROR_LIMIT},
                  {"/dev/zero", "limit of 1 MiB", KCACHE_ERROR_LIMIT},
                  {"open", "not closed", KCACHE_ERROR_INVALID},
                  {NULL, "lacks its file", KCACHE_ERROR_INVALID}};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_contains(
            must_fail(client, request_for(named, WORDS("-optf", faults[i].path)), faults[i].code)
                ->message,
            faults[i].cause);
}

TEST(a_raw_request_is_still_scanned) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(source, WORDS("\t-lineinfo\n"));
    request.flags = KCACHE_REQUEST_RAW;
    compile_like_nvrtc(daemon, request);
    request.options = WORDS("\t--time=t.csv");
    must_fail(daemon->client, request, KCACHE_ERROR_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(spellings_of_one_option_share_an_entry),
        SCRATCH_TEST(a_macros_value_is_left_alone),
        SCRATCH_TEST(what_nvcc_would_read_otherwise_is_noted),
        SCRATCH_TEST(a_dropped_option_is_noted_for_the_request_that_had_it),
        SCRATCH_TEST(relaxed_constexpr_code_compiles),
        SCRATCH_TEST(what_cannot_be_honoured_is_refused_by_name),
        SCRATCH_TEST(a_host_option_that_would_change_device_code_is_refused),
        SCRATCH_TEST(warnings_become_errors_by_kind),
        SCRATCH_TEST(an_options_file_is_read_anew_for_each_request),
        SCRATCH_TEST(a_raw_request_is_still_scanned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
