/* A compile gives what NVRTC gives, and a hit is all that the compile was. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/reference.h"

static const char *describe_kernels(const kcache_module *module) {
    SCOPED_BUFFER(table);
    const kcache_kernel *kernel;
    for (size_t i = 0; (kernel = kcache_module_kernel(module, i)); i++) {
        buffer_printf(&table, "%s max %u:", kernel->signature, kernel->max_threads);
        for (size_t j = 0; j < kernel->param_count; j++)
            buffer_printf(&table, " %u+%u", kernel->params[j].offset, kernel->params[j].size);
        buffer_append_text(&table, "\n");
    }
    return text("%s", buffer_text(&table));
}

/* Compiled, from memory, and from disk after a crash: each time all that NVRTC gives. */
static const kcache_module *check_every_origin(kcache_request request) {
    struct daemon *daemon = daemon_start("a", NULL);
    const kcache_module *compiled = compile_like_nvrtc(daemon, request);
    const kcache_module *from_memory = must_compile(daemon->client, request);
    daemon_kill(daemon);
    daemon = daemon_start("a", NULL);
    const kcache_module *from_disk = compile_like_nvrtc(daemon, request);
    assert_origin(compiled, "compiled");
    assert_origin(from_memory, "memory");
    assert_origin(from_disk, "disk");
    assert_int_equal(status_count(daemon, "compiles"), 0);
    for (kcache_output output = KCACHE_OUTPUT_IMAGE; output <= KCACHE_OUTPUT_LTOIR; output++)
        assert_true(span_equal(output_of(from_memory, output), output_of(compiled, output)));
    assert_string_equal(kcache_module_log(from_memory, NULL), kcache_module_log(compiled, NULL));
    assert_string_equal(kcache_module_id(from_disk), kcache_module_id(compiled));
    assert_string_equal(describe_kernels(from_memory), describe_kernels(compiled));
    assert_string_equal(describe_kernels(from_disk), describe_kernels(compiled));
    daemon_stop(daemon);
    return from_disk;
}

TEST(saxpy_has_nvrtcs_bytes) {
    const kcache_module *module = check_every_origin(request_for(case_text("saxpy.cu"), NULL));
    assert_string_equal(describe_kernels(module), "saxpy max 0: 0+4 8+8 16+8 24+4\n");
    assert_string_equal(kcache_module_option(module, 0), "-arch=sm_90");
    assert_int_equal((uintptr_t)output_of(module, KCACHE_OUTPUT_CUBIN).data % 8, 0);
}

TEST(cub_sort_has_nvrtcs_bytes) {
    const kcache_module *module = check_every_origin(request_for(case_text("cub_sort.cu"), NULL));
    assert_string_equal(describe_kernels(module), "s max 0: 0+8\n");
}

TEST(a_warning_comes_every_time) {
    const kcache_module *module = check_every_origin(request_for(case_text("warns.cu"), NULL));
    assert_contains(kcache_module_log(module, NULL), "\"spare\" was declared but never referenced");
}

TEST(lto_ir_is_kept) {
    const kcache_module *module =
        check_every_origin(request_for(case_text("saxpy.cu"), WORDS("-dlto")));
    assert_non_null(kcache_module_output(module, KCACHE_OUTPUT_LTOIR, NULL));
    assert_null(kcache_module_output(module, KCACHE_OUTPUT_CUBIN, NULL));
}

TEST(lowered_names_are_kept) {
    kcache_request request = request_for(case_text("names.cu"), NULL);
    request.kernels = WORDS("img::blur<float, 3>", "&img::taps");
    request.kernel_count = 2;
    const kcache_module *module = check_every_origin(request);
    const char *const *names = WORDS("img::blur<float,3>", "_ZN3img4blurIfLi3EEEvPT_", "cxx_name",
                                     "hidden", "filelocal", "cxx_name(float *)");
    const char *const *found = WORDS("img::blur<float, 3>", "img::blur<float, 3>", "cxx_name",
                                     "hidden", "filelocal", "cxx_name");
    const kcache_kernel *kernel = NULL;
    for (size_t i = 0; names[i]; i++) {
        assert_ok(kcache_module_find_kernel(module, names[i], &kernel));
        assert_string_equal(kernel->name, found[i]);
    }
    assert_string_equal(kcache_module_lowered_name(module, "&img::taps"), "_ZN3img4tapsE");
    assert_int_equal(kcache_module_find_kernel(module, "absent", &kernel), KCACHE_ERROR_NOT_FOUND);
    assert_contains(kcache_last_error()->message, "cxx_name");
}

TEST(options_give_nvrtcs_bytes_and_entries_of_their_own) {
    const char *const *const option_sets[] = {
        NULL,
        WORDS("-DGAIN=2", "-UGAIN", "-DGAIN=3"),
        WORDS("-UGAIN", "-DGAIN=3", "-DOTHER"),
        WORDS("--use_fast_math", "--std=c++20"),
        WORDS("-rdc=true"),
        WORDS("-lineinfo"),
        WORDS("-G"),
        WORDS("--split-compile=2"),
        WORDS("-I", "."),
        WORDS("--pre-include=extra.h"),
    };
    const char *source = "#include <cuda_fp16.h>\n"
                         "#include \"sub/scale.h\"\n"
                         "__global__ void k(__half *p) { assert(p); *p = scale(*p) / 3.0f; }\n";
    write_text("sub/scale.h", "__device__ float scale(float x) { assert(x); return x * 7; }\n");
    write_text("extra.h", "__device__ int extra = 4;\n");
    write_text("k.cu", source);
    struct daemon *daemon = daemon_start("a", NULL);
    for (size_t i = 0; i < COUNT_OF(option_sets); i++)
        assert_origin(compile_like_nvrtc(daemon, request_for(source, option_sets[i])), "compiled");
    assert_int_equal(status_count(daemon, "entries"), COUNT_OF(option_sets));
}

TEST(every_part_of_a_request_is_in_its_key) {
    const char *source = "#include \"m.h\"\ntemplate <int N> __global__ void k(int *p) { *p = M; }";
    kcache_header headers[] = {{"m.h", "#define M 1\n"}, {"m.h", "#define M 2\n"}};
    const char *const *expressions = WORDS("k<1>", "k<2>");
    kcache_request requests[6];
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i] = request_for(source, NULL);
        requests[i].headers = headers;
        requests[i].header_count = requests[i].kernel_count = 1;
        requests[i].kernels = expressions;
    }
    requests[1].source = text("%s\n", source);
    requests[2].name = "other.cu";
    requests[3].arch = "sm_80";
    requests[4].headers = headers + 1;
    requests[5].kernels = expressions + 1;
    struct daemon *daemon = daemon_start("a", NULL);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_origin(compile_like_nvrtc(daemon, requests[i]), "compiled");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_origin(must_compile(daemon->client, requests[i]), "memory");
}

TEST(cubin_and_ptx_give_the_same_kernel_table) {
    const char *source = text("%s struct Big { char c[5000]; };\n"
                              "__global__ void big(int *p, Big b) { *p = b.c[*p]; }\n"
                              "extern \"C\" __global__ void f() {}\n",
                              case_text("args.cu"));
    const char *const *rows = WORDS("mix max 128: 0+8 8+4 16+24 40+1\n",
                                    "big(int*, Big) max 0: 0+8 8+5000\n", "f max 0:\n");
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *arch = WORDS("sm_80", "sm_90", "compute_90"); *arch; arch++) {
        kcache_request request = request_for(source, NULL);
        request.arch = *arch;
        const kcache_module *module = must_compile(daemon->client, request);
        assert_int_equal(kcache_module_kernel_count(module), 3);
        for (size_t i = 0; rows[i]; i++)
            assert_contains(describe_kernels(module), rows[i]);
    }
}

TEST(the_kernel_table_agrees_with_ptxas) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *arch = WORDS("sm_80", "sm_90"); *arch; arch++) {
        kcache_request request =
            request_for("__global__ void k(int *p) { __shared__ int s[300]; int own[64];\n"
                        "for (int i = 0; i < p[0]; i++) own[i] = p[i];\n"
                        "s[threadIdx.x] = own[p[1]]; __syncthreads(); *p = s[p[2]]; }",
                        WORDS("-Xptxas=-v"));
        request.arch = *arch;
        const kcache_module *module = must_compile(daemon->client, request);
        const kcache_kernel *kernel = kcache_module_kernel(module, 0);
        struct span log;
        log.data = kcache_module_log(module, &log.size);
        assert_true(span_contains(log, text("Used %u registers", kernel->registers)));
        assert_int_equal(kernel->shared_bytes, 1200);
        assert_int_equal(kernel->local_bytes, 256);
    }
}

TEST(a_compile_error_has_its_log_each_time) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        const kcache_error *error =
            must_fail(daemon->client, request_for("\n__global__ void k() { oops; }", NULL),
                      KCACHE_ERROR_COMPILE);
        assert_string_equal(error->message, "k.cu(2): error: identifier \"oops\" is undefined");
        assert_contains(error->log, "1 error detected");
    }
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(a_log_is_whole_past_a_nul) {
    struct daemon *daemon = daemon_start("a", NULL);
    const kcache_error *error = must_fail(
        daemon->client, request_for(case_text("smem.cu"), WORDS("-DWORDS=12289", "-Xptxas=-v")),
        KCACHE_ERROR_COMPILE);
    assert_true(span_contains(span_of(error->log, error->log_size), "too much shared data"));
    assert_contains(error->message, "too much shared data");
}

TEST(the_daemons_environment_does_not_reach_the_output) {
    setenv("NVRTC_APPEND_FLAGS", "-DSNEAKED", 1);
    struct daemon *daemon = daemon_start("a", NULL);
    unsetenv("NVRTC_APPEND_FLAGS");
    compile_like_nvrtc(daemon, request_for("#ifdef SNEAKED\n#error sneaked\n#endif\n"
                                           "__global__ void k() {}",
                                           NULL));
}

TEST(wrong_requests_name_their_cure) {
    const struct {
        const char *arch, *option, *cure;
    } cases[] = {
        {NULL, NULL, "--arch sm_90"},
        {"compute_35", NULL, "sm_80"},
        {"hopper", NULL, "sm_90"},
        {"sm_90", "-arch=sm_80", "given twice"},
        {"sm_90", "--time=t.csv", "writes a file"},
        {"sm_90", "--use-pch=x.pch", "precompiled header"},
        {"sm_90", "-I", "lacks its value"},
    };
    struct daemon *daemon = daemon_start("a", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        kcache_request request = request_for("__global__ void k() {}", WORDS(cases[i].option));
        request.arch = cases[i].arch;
        const char *message = must_fail(daemon->client, request, KCACHE_ERROR_INVALID)->message;
        assert_contains(message, cases[i].cure);
    }
    kcache_request with_nul = request_for(case_text("nul.cu"), NULL);
    with_nul.source_size = read_bytes(case_path("nul.cu")).size;
    const char *message = must_fail(daemon->client, with_nul, KCACHE_ERROR_INVALID)->message;
    assert_contains(message, "NUL byte on line 2");
    assert_int_equal(status_count(daemon, "compiles"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(saxpy_has_nvrtcs_bytes),
        SCRATCH_TEST(cub_sort_has_nvrtcs_bytes),
        SCRATCH_TEST(a_warning_comes_every_time),
        SCRATCH_TEST(lto_ir_is_kept),
        SCRATCH_TEST(lowered_names_are_kept),
        SCRATCH_TEST(options_give_nvrtcs_bytes_and_entries_of_their_own),
        SCRATCH_TEST(every_part_of_a_request_is_in_its_key),
        SCRATCH_TEST(cubin_and_ptx_give_the_same_kernel_table),
        SCRATCH_TEST(the_kernel_table_agrees_with_ptxas),
        SCRATCH_TEST(a_compile_error_has_its_log_each_time),
        SCRATCH_TEST(a_log_is_whole_past_a_nul),
        SCRATCH_TEST(the_daemons_environment_does_not_reach_the_output),
        SCRATCH_TEST(wrong_requests_name_their_cure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
