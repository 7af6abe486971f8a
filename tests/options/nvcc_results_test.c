/* Compares kcache's kernels with nvcc's, for options that are easy to translate wrongly. */
#include "tests/options/nvcc.h"

/* Each kernel's name, parameters and, if wanted, registers. */
static const char *describe(const kcache_module *module, bool has_registers) {
    SCOPED_BUFFER(out);
    const kcache_kernel *kernel;
    for (size_t i = 0; (kernel = kcache_module_kernel(module, i)); i++) {
        buffer_printf(&out, "%s", kernel->signature);
        for (size_t j = 0; j < kernel->param_count; j++)
            buffer_printf(&out, " %u+%u", kernel->params[j].offset, kernel->params[j].size);
        buffer_printf(&out, " with %u registers\n", has_registers ? kernel->registers : 0);
    }
    return text("%s", buffer_text(&out));
}

static const kcache_module *by_nvcc(const struct daemon *daemon, const char *source,
                                    const char *const *options) {
    kcache_module *module = NULL;
    write_text("k.cu", source);
    expect(nvcc(WORDS("-cubin", "k.cu", "-o", "k.cubin"), options), 0);
    struct span cubin = read_bytes("k.cubin");
    assert_ok(kcache_import(daemon->client, &(kcache_link_input){"k.cubin", cubin.data, cubin.size},
                            &module));
    return at_end((void (*)(void *))kcache_module_free, module);
}

/* Compiles with both kcache and nvcc, and requires equal kernels. `options` must name the arch. */
static const kcache_module *compile_like_nvcc(const struct daemon *daemon, const char *source,
                                              const char *const *options) {
    kcache_request request = request_for(source, options);
    request.arch = NULL;
    const kcache_module *own = must_compile(daemon->client, request);
    assert_string_equal(describe(own, true), describe(by_nvcc(daemon, source, options), true));
    return own;
}

/* One nvcc run checks many spellings, each of which has a macro of its own. */
TEST(macros_for_the_host_compiler_reach_device_code) {
    need_nvcc();
    write_text("forced.h", "#define F 6\n");
    write_text("only macros.h", "#define G 7\n");
    write_text("more.txt", "-DN=14\r\n\"-DO=(7 + 8)\"\r\n-optf last.txt\r\n");
    write_text("last.txt", "-Xcompiler -DP=16");
    const kcache_module *module = compile_like_nvcc(
        daemon_start("a", NULL),
        "#ifdef GONE\n#error\n#endif\ntemplate <int...> struct V {};\n"
        "__global__ void k(V<A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, LATER>) {}",
        WORDS("-arch=sm_90", "-w", "-DLATER=99", "-Xcompiler", "\"-Wall\",\"-DA=1\"",
              "--compiler-options=-fPIC,-D,B=2", "-Xcompiler", "'-DC=1 + 2' -DLATER=0",
              "-Xcompiler", "-D", "-Xcompiler", "D=4", "-Xcompiler", "--define-macro=E=5",
              "-Xcompiler", "-include", "-Xcompiler", "forced.h", "-Xcompiler",
              "-imacros \"only macros.h\"", "-Xcompiler", "\"-Wp,-DH=8\"", "-Xcompiler",
              "-Xpreprocessor,-DI=9", "-Xcompiler", "-Wp\\,-DJ=10", "-Wp,-DK=11",
              "-forward-unknown-to-host-compiler", "-fno-common", "-DL=12,M=13", "--options-file",
              "more.txt", "-DQ,R", "-Xcompiler=-DGONE", "-UGONE"));
    assert_contains(describe(module, false),
                    "V<1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 1, 1, 99>");
}

TEST(folders_are_searched_in_nvccs_order) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("a/name.h", "#define NAME a\n");
    write_text("=a/name.h", "#define NAME b\n");
    write_text("b/name.h", "#define NAME b\n");
    const char *const *const cases[] = {
        WORDS("-arch=sm_90", "-Ia", "-Xcompiler", "-Ib"),
        WORDS("-arch=sm_90", "-Ia", "-Ib", "-isystem", "./a/"),
        WORDS("-arch=sm_90", "-isystem", "a", "-Xcompiler", "-isystem,b"),
        WORDS("-arch=sm_90", "-Xcompiler", "-idirafter,a", "-isystem", "b"),
        WORDS("-arch=sm_90", "-Xcompiler", "-Ia,-iquote,b"),
        WORDS("-arch=sm_90", "-I./=a"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            describe(compile_like_nvcc(daemon, "#include \"name.h\"\n__global__ void NAME() {}",
                                       cases[i]),
                     false),
            "b()");
}

TEST(system_folders_hide_no_header_that_nvcc_finds_first) {
    need_nvcc();
    write_text("system/sysexits.h", "#define EX_USAGE 7\n");
    write_text("system/math_constants.h", "#error\n");
    write_text("last/stdint.h", "#error\n");
    compile_like_nvcc(daemon_start("a", NULL),
                      "#include <math_constants.h>\n#include <stdint.h>\n#include <sysexits.h>\n"
                      "__global__ void k(char (*)[EX_USAGE + __FAST_MATH__]) {}",
                      WORDS("-arch=sm_90", "-I/usr/include", "-isystem", "system", "-Xcompiler",
                            "-idirafter,last,-ffast-math"));
}

TEST(the_source_is_read_for_the_virtual_arch_and_assembled_for_the_real_one) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    const char *source = "#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n#define __CUDA_ARCH_FEAT_SM90_ALL 0\n"
                         "#endif\ntemplate <int...> struct V {};\n"
                         "__global__ void k(V<__CUDA_ARCH__, __CUDA_ARCH_FEAT_SM90_ALL>) {}";
    const struct {
        const char *const *options;
        const char *arch;
    } cases[] = {
        {WORDS("-gencode", "arch=compute_80,code=sm_90", "-Werror", "all-warnings"), "sm_90"},
        {WORDS("-code=sm_89", "-arch=compute_75"), "sm_89"},
        {WORDS("-gencode=code=sm_90a,arch=compute_90"), "sm_90a"},
        {WORDS("-gencode=arch=compute_90a,code=sm_90a"), "sm_90a"},
        {WORDS("-gencode", "arch=compute_100f,code=sm_103"), "sm_103"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const kcache_module *module = compile_like_nvcc(daemon, source, cases[i].options);
        kcache_module *cubin = NULL;
        struct span bytes = output_of(module, KCACHE_OUTPUT_CUBIN);
        assert_string_equal(kcache_module_arch(module), cases[i].arch);
        assert_lacks(kcache_module_log(module, NULL), "ptxas");
        if (strcmp(cases[i].arch, "sm_90a") == 0)
            assert_int_equal(strstr(kcache_module_log(module, NULL), "other branch") != NULL,
                             strstr(cases[i].options[0], "compute_90a") == NULL);
        assert_ok(kcache_import(daemon->client, &(kcache_link_input){"own", bytes.data, bytes.size},
                                &cubin));
        assert_contains(cases[i].arch, kcache_module_arch(cubin));
        kcache_module_free(cubin);
    }
    for (const char *const *link = WORDS("-dlink", "-dlto"); *link; link++) {
        const kcache_module *linked = must_compile(
            daemon->client, request_for(case_text("which_arch.cu"),
                                        WORDS("-gencode=arch=compute_80,code=sm_90", *link)));
        assert_string_equal(kcache_module_kernel(linked, 0)->name, "ampere");
    }
}

TEST(a_limit_of_no_registers_is_no_limit) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    const char *source = case_text("many_registers.cu");
    const kcache_module *free = compile_like_nvcc(
        daemon, source, WORDS("-arch=sm_90", "-maxrregcount=32", "-maxrregcount=0"));
    assert_int_equal(kcache_module_kernel(free, 0)->local_bytes, 0);
    assert_int_equal(
        kcache_module_kernel(
            compile_like_nvcc(daemon, source, WORDS("-arch=sm_90", "-maxrregcount", "32")), 0)
            ->registers,
        32);
}

TEST(options_that_only_nvcc_names_have_their_effect) {
    need_nvcc();
    compile_like_nvcc(daemon_start("a", NULL),
                      "template <int N> struct F { static const int v = F<N - 1>::v + 1; };\n"
                      "template <> struct F<0> { static const int v = 0; };\n"
                      "extern \"C\" __global__ void kept(int *p) {\n"
                      "  *p = [] __device__(int x) { return x; }(F<1200>::v);\n}\n"
                      "extern \"C\" __global__ void left_out() {}\n",
                      WORDS("-arch=sm_90", "-ftemplate-depth=1300", "--extended-lambda", "-e",
                            "kept", "-O", "2", "-t4"));
}

TEST(a_link_of_lto_ir_heeds_an_exception_to_fast_math) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *source = "__global__ void k(float *p) { *p = sqrtf(p[1]) / p[2]; }";
    const char *const *const spellings[] = {
        WORDS("-dlto", "-dlink", "--ftz=true", "--prec-div=false"),
        WORDS("-dlto", "-dlink", "--prec-sqrt=true", "--use_fast_math"),
        WORDS("-dlto", "-dlink", "--use_fast_math")};
    size_t sizes[COUNT_OF(spellings)];
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        sizes[i] = output_of(must_compile(daemon->client, request_for(source, spellings[i])),
                             KCACHE_OUTPUT_CUBIN)
                       .size;
    assert_int_equal(sizes[1], sizes[0]);
    assert_int_not_equal(sizes[1], sizes[2]);
}

/* The cubin is the reference, as it shows where ptxas put each parameter. */
TEST(parameters_of_ptx_lie_where_they_do_in_the_cubin) {
    struct daemon *daemon = daemon_start("a", NULL);
    SCOPED_BUFFER(source);
    uint64_t seed = 14;
    buffer_printf(&source, "template <int A, int N> struct alignas(A) T { char c[A * N]; };\n%s",
                  case_text("aligned_parameter.cu"));
    for (int kernel = 0; kernel < 40; kernel++) {
        buffer_printf(&source, "extern \"C\" __global__ void k%d(", kernel);
        for (size_t i = 0, count = 1 + random_below(&seed, 5); i < count; i++)
            buffer_printf(&source, "%sT<%d, %u>", i ? ", " : "", 1 << random_below(&seed, 9),
                          1 + random_below(&seed, kernel % 2 ? 3 : 24));
        buffer_append_text(&source, ") {}\n");
    }
    for (int size = 4096 - 64; size <= 4352 + 64; size += 32)
        buffer_printf(&source, "extern \"C\" __global__ void s%d(T<64, 1>, T<1, %d>) {}\n", size,
                      size - 96);
    for (const char *const *arch = WORDS("75", "89", "90", "100", "120"); *arch; arch++) {
        kcache_request request = request_for(buffer_text(&source), NULL);
        request.arch = text("sm_%s", *arch);
        const kcache_module *cubin = must_compile(daemon->client, request);
        request.arch = text("compute_%s", *arch);
        const kcache_module *ptx = must_compile(daemon->client, request);
        const kcache_kernel *expected, *found = NULL;
        for (size_t i = 0; (expected = kcache_module_kernel(cubin, i)); i++) {
            assert_ok(kcache_module_find_kernel(ptx, expected->name, &found));
            if (memcmp(found->params, expected->params,
                       expected->param_count * sizeof *expected->params) != 0)
                fail_msg("%s differs for %s", expected->name, *arch);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(macros_for_the_host_compiler_reach_device_code),
        SCRATCH_TEST(folders_are_searched_in_nvccs_order),
        SCRATCH_TEST(system_folders_hide_no_header_that_nvcc_finds_first),
        SCRATCH_TEST(the_source_is_read_for_the_virtual_arch_and_assembled_for_the_real_one),
        SCRATCH_TEST(a_limit_of_no_registers_is_no_limit),
        SCRATCH_TEST(options_that_only_nvcc_names_have_their_effect),
        SCRATCH_TEST(a_link_of_lto_ir_heeds_an_exception_to_fast_math),
        SCRATCH_TEST(parameters_of_ptx_lie_where_they_do_in_the_cubin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
