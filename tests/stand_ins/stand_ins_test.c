/* The stand-in headers as sources use them, and the second tries that fit them to a source. */
#include <dirent.h>
#include <unistd.h>

#include "tests/support/manage.h"
#include "tests/support/reference.h"

static const char *log_of(const struct daemon *daemon, const char *source,
                          const char *const *options) {
    return kcache_module_log(must_compile(daemon->client, request_for(source, options)), NULL);
}

static const char *ptx_of(const struct daemon *daemon, const char *source,
                          const char *const *options) {
    return output_of(must_compile(daemon->client, request_for(source, options)), KCACHE_OUTPUT_PTX)
        .data;
}

/* Each of these takes a second, and has little but an include. names_test.sh has them together. */
static bool is_tested_with_others(const char *name) {
    return strstr(" atomic barrier bit bitset chrono concepts expected inplace_vector latch mdspan "
                  "numbers numeric optional ranges ratio semaphore span variant ",
                  text(" %s ", name));
}

TEST(stand_ins_compile_alone_and_inside_extern_c) {
    struct daemon *daemon = daemon_start("a", NULL);
    static kcache_request requests[96];
    static kcache_module *modules[96];
    const char *const *options = WORDS("--std=c++20"); /* which has the most names */
    size_t count = 0;
    DIR *folder = opendir(built("stand_ins"));
    require(folder);
    for (struct dirent *item; (item = readdir(folder)) && count < COUNT_OF(requests);) {
        const char *name = strcmp(item->d_name, "sys") == 0 ? "sys/types.h" : item->d_name;
        if (name[0] == '.' || name[0] == '_' || is_tested_with_others(name))
            continue;
        requests[count] = request_for(
            text("extern \"C\" {\n#include <%s>\n}\n__global__ void k() {}", name), options);
        requests[count++].arch = "compute_90";
    }
    closedir(folder);
    assert_in_range(count, 40, COUNT_OF(requests) - 1);
    assert_ok(kcache_compile_many(daemon->client, requests, count, modules, NULL));
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(kcache_module_log(modules[i], NULL), "");
        kcache_module_free(modules[i]);
    }
    assert_contains(expect(COMPILE(case_path("extern_c_stdint.cu")), 0), "kernel  one");
}

TEST(infinities_and_nan_have_their_bits) {
    const char *source = "__global__ void k(double *d, float *f) {\n"
                         "    d[0] = -HUGE_VAL, f[9] = INFINITY, f[19] = NAN; }";
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *start = WORDS("", case_text("huge_val.cu")); *start; start++) {
        const kcache_module *module =
            must_compile(daemon->client, request_for(text("%s%s", *start, source), NULL));
        const char *ptx = output_of(module, KCACHE_OUTPUT_PTX).data;
        assert_contains(ptx, "-4503599627370496"); /* 0xfff0000000000000 */
        assert_contains(ptx, "2139095040");        /* 0x7f800000 */
        assert_contains(ptx, "2143289344");        /* 0x7fc00000 */
    }
}

TEST(the_c_headers_serve_cpp11) {
    const char *source = "#include <cstdint>\n#include <climits>\n#include <cmath>\n"
                         "#if UINT64_C(1) << 63 != UINT64_MAX / 2 + 1\n#error\n#endif\n"
                         "__global__ void k(std::int32_t *p) { *p = std::sqrt(INT_MAX - *p); }";
    log_of(daemon_start("a", NULL), source, WORDS("-std=c++11"));
}

TEST(assert_h_heeds_the_sources_ndebug) {
    const char *source = "#define NDEBUG\n#include <assert.h>\n"
                         "__global__ void off(int *p) { assert(no_such_name); }\n"
                         "#undef NDEBUG\n#include <cassert>\n"
                         "__global__ void on(int *p) { assert(*p); }";
    struct daemon *daemon = daemon_start("a", NULL);
    assert_contains(ptx_of(daemon, source, NULL), "__assertfail");
    assert_contains(ptx_of(daemon, strstr(source, "#undef"), WORDS("-DNDEBUG")), "__assertfail");
}

TEST(what_nvcc_has_with_no_include_comes_on_a_second_try) {
    struct daemon *daemon = daemon_start("a", NULL);
    assert_string_equal(
        kcache_module_log(compile_like_nvrtc(daemon, request_for(case_text("uint.cu"), NULL)),
                          NULL),
        "kcache: note: compiled again with what NVRTC does not declare: uint\n");
    assert_lacks(log_of(daemon, case_text("no_includes.cu"), NULL), "-default-device");

    write_text("first.h", "__device__ ushort one() { return 1; }");
    kcache_request request =
        request_for("template <class T> __global__ void k(T *p) { *p = one(); }",
                    WORDS("--pre-include=first.h"));
    must_compile(daemon->client, naming(request, WORDS("k<ulong>")));
    request = request_for(case_text("uint.cu"), NULL);
    request.flags = KCACHE_REQUEST_RAW;
    must_fail(daemon->client, request, KCACHE_ERROR_COMPILE);
}

TEST(a_source_keeps_its_own_names) {
    struct daemon *daemon = daemon_start("a", NULL);
    assert_string_equal(log_of(daemon, "typedef char uint; __global__ void k(uint *p) {}", NULL),
                        "");
    assert_string_equal(log_of(daemon,
                               "typedef long int64_t; constexpr float M_PI = 3;\n"
                               "__global__ void k(int32_t *p, int64_t q) { *p = M_PI * M_E; }",
                               NULL),
                        "kcache: note: compiled again with what NVRTC does not declare: int32_t, "
                        "M_E\n");
    assert_string_equal(
        log_of(daemon,
               "#include <string.h>\n"
               "static __device__ char *strcpy(char *a, const char *b) { return a; }\n"
               "__global__ void k(char *p) { *strcpy(p, \"\") = 1; }",
               NULL),
        "");
    /* Each of these filled a gap in an earlier release's stand-ins. */
    const char *log = log_of(daemon,
                             "namespace std { template <class T> struct is_pod {}; }\n"
                             "#include <cstdio>\n#include <cstdlib>\n#include <type_traits>\n"
                             "namespace std { template <class T> struct is_final {}; }\n"
                             "enum { EOF = 7 }; struct div_t { char own; }; __device__ int ldiv;\n"
                             "struct is_aggregate {}; using namespace std;\n"
                             "__global__ void k(is_aggregate, div_t d) { ldiv = d.own; }\n"
                             "static_assert(EOF == 7 && std::is_null_pointer_v<nullptr_t>, \"\");",
                             NULL);
    assert_contains(log, "without the stand-in headers' own is_pod, is_final, EOF");
}

TEST(a_name_that_only_libcudacxx_has_is_found) {
    assert_contains(
        log_of(daemon_start("a", NULL),
               text("%sstatic_assert(std::is_bounded_array_v<int[1]>);", case_text("trait.cu")),
               NULL),
        "all of cuda::std");
}

TEST(a_host_function_may_be_mentioned_but_not_called) {
    const char *helper = "#include <stdio.h>\n"
                         "inline void complain() { fprintf(stderr, \"no\"); exit(1); }\n";
    struct daemon *daemon = daemon_start("a", NULL);
    log_of(daemon, text("%s__global__ void k() {}", helper), NULL);
    for (const char *const *option = WORDS("-w", "-rdc=true", "-dlto"); *option; option++)
        assert_contains(
            must_fail(daemon->client,
                      request_for("__global__ void k(int *p) { *p = rand(); }", WORDS(*option)),
                      KCACHE_ERROR_COMPILE)
                ->message,
            "rand is for the host");
}

TEST(glm_compiles) {
    if (access("/usr/include/glm", R_OK) != 0)
        skip();
    daemon_start("a", NULL);
    assert_contains(expect(COMPILE(case_path("glm.cu"), "--", "-I/usr/include"), 0),
                    "kernel  turn");
}

TEST(a_sources_own_function_is_called_though_its_arguments_need_converting) {
    const char *start =
        "#include <cctype>\n#include <cmath>\n#include <cstring>\n"
        "#define ldiv(a, b) 1\n#include <cstdlib>\n#include \"own.h\"\nusing namespace std;\n"
        "__global__ void k(int *p, char *b) {\n"
        "    *p = (strcpy(b, (char *)\"abc\") - b) + strncmp(b, b, sizeof b) + isless(1, 2) +\n"
        "         isnormal(1.f) + div(60000, 2) + toupper(0) + ldiv(0, 0)";
    write_text("own.h", "__device__ char *strcpy(char *a, const void *) { return a + 3; }\n"
                        "__device__ int strncmp(const char *, const char *, int) { return 30; }\n"
                        "__device__ int isless(float, float) { return 300; }\n"
                        "__device__ int isnormal(double) { return 3000; }\n"
                        "template <class T> __device__ T div(T a, T b) { return a / b; }\n"
                        "__device__ int toupper(char) { return 300000; }\n");
    struct daemon *daemon = daemon_start("a", NULL);
    assert_contains(ptx_of(daemon, text("%s; }", start), NULL), " 333334;");
    /* The stand-ins' strstr calls their own strncmp, and does not show it to the source. */
    assert_contains(
        ptx_of(daemon, text("%s + sizeof *strstr(b, b) + std::isupper('A'); }", start), NULL),
        " 333336;");
}

TEST(a_source_keeps_its_own_integers_beside_the_c_headers) {
    const char *own = "typedef unsigned long uint64_t; typedef long intptr_t;\n";
    const char *includes =
        "#include <stdint.h>\n#include <cinttypes>\n#include <cmath>\n#include <cstddef>\n";
    const char *use = "__device__ unsigned long *f(uint64_t *p, uint32_t) { return p; }\n"
                      "__device__ long *g(intptr_t *p) { return p; }";
    struct daemon *daemon = daemon_start("a", NULL);
    assert_contains(log_of(daemon, text("%s%s%s", own, includes, use), NULL), "own uint64_t");
    assert_contains(log_of(daemon, text("%s%s%s", includes, own, use), NULL), "own uint64_t");
}

TEST(an_if_takes_the_branch_that_it_takes_under_nvcc) {
    const char *const *pairs =
        WORDS("stdlib.h", "BYTE_ORDER != BIG_ENDIAN && __WORDSIZE == 64", "sys/types.h",
              "__BYTE_ORDER != __BIG_ENDIAN", "endian.h", "BYTE_ORDER == 1234", "stdint.h",
              "__WORDSIZE == 64", "cstdbool", "__bool_true_false_are_defined", "type_traits",
              "__cpp_lib_is_invocable == 201703L && !defined(__cpp_lib_remove_cvref)");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2)
        assert_lacks(log_of(daemon,
                            text("#include <%s>\n#if !(%s)\n#error\n#endif\n__global__ void k() {}",
                                 pairs[0], pairs[1]),
                            NULL),
                     "kcache:");
    assert_contains(ptx_of(daemon,
                           "__global__ void k(int *p) { *p = htobe32(0x01020304) + le16toh(1); }",
                           NULL),
                    " 67305986;");
}

TEST(std_keeps_a_function_that_the_source_overloads_and_needs) {
    const char *source = "#include <utility>\nusing namespace std;\n"
                         "__device__ void addressof() {}\n"
                         "__global__ void k(int *p) { *addressof(*p) = 1; }";
    assert_string_equal(log_of(daemon_start("a", NULL), source, NULL), "");
}

TEST(a_sources_own_function_wins_over_stds_with_or_without_a_pch) {
    const char *source = "#include <stdlib.h>\n#include <utility>\nusing namespace std;\n"
                         "#if BYTE_ORDER\n#endif\n__device__ int addressof(long) { return 4321; }\n"
                         "__global__ void k(int *p) { *p = (long)addressof(*p); }";
    struct daemon *daemon = daemon_start("a", WORDS("--pch-threshold", "0"));
    for (int i = 0; status_count(daemon, "pch_compiles") == 0; i++) {
        assert_in_range(i, 0, 50);
        const char *varied = text("%s // %d", source, i);
        assert_contains(ptx_of(daemon, varied, NULL), " 4321;");
        assert_lacks(log_of(daemon, varied, NULL), "BYTE_ORDER");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(stand_ins_compile_alone_and_inside_extern_c),
        SCRATCH_TEST(infinities_and_nan_have_their_bits),
        SCRATCH_TEST(the_c_headers_serve_cpp11),
        SCRATCH_TEST(assert_h_heeds_the_sources_ndebug),
        SCRATCH_TEST(what_nvcc_has_with_no_include_comes_on_a_second_try),
        SCRATCH_TEST(a_source_keeps_its_own_names),
        SCRATCH_TEST(a_name_that_only_libcudacxx_has_is_found),
        SCRATCH_TEST(a_host_function_may_be_mentioned_but_not_called),
        SCRATCH_TEST(glm_compiles),
        SCRATCH_TEST(a_sources_own_function_is_called_though_its_arguments_need_converting),
        SCRATCH_TEST(a_source_keeps_its_own_integers_beside_the_c_headers),
        SCRATCH_TEST(an_if_takes_the_branch_that_it_takes_under_nvcc),
        SCRATCH_TEST(std_keeps_a_function_that_the_source_overloads_and_needs),
        SCRATCH_TEST(a_sources_own_function_wins_over_stds_with_or_without_a_pch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
