/* What kcache adds to NVRTC's errors and logs, and that each cure which it names works. */
#include <stdlib.h>

#include "tests/support/daemon.h"

#define INT64_CAUSE "int64_t is long long here"

static const kcache_error *error_of(const struct daemon *daemon, const char *source,
                                    const char *const *options) {
    return must_fail(daemon->client, request_for(source, options), KCACHE_ERROR_COMPILE);
}

static const char *log_for_arch(const struct daemon *daemon, const char *source, const char *arch) {
    kcache_request request = request_for(source, NULL);
    request.arch = arch;
    return kcache_module_log(must_compile(daemon->client, request), NULL);
}

TEST(a_branch_for_the_gpus_own_target_is_noted) {
    const char *feature = case_text("feature_off.cu");
    const char *family = "#include \"family.h\"\n__global__ void k() {}";
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("family.h", "#if __CUDA_ARCH_FAMILY_SPECIFIC__ == 1000\n#endif\n");
    assert_contains(log_for_arch(daemon, feature, "sm_90"), "--arch sm_90a takes the other branch");
    assert_contains(log_for_arch(daemon, feature, "compute_90"), "--arch compute_90a takes");
    assert_contains(log_for_arch(daemon, family, "sm_100"), "--arch sm_100f takes");
    assert_lacks(log_for_arch(daemon, feature, "sm_90a"), "kcache:");
    assert_lacks(log_for_arch(daemon, feature, "sm_100"), "kcache:");
    assert_lacks(log_for_arch(daemon, family, "sm_100f"), "kcache:");
    assert_lacks(log_for_arch(daemon, "__global__ void k() {} // __CUDA_ARCH_SPECIFIC__", "sm_90"),
                 "kcache:");
    assert_lacks(COMPILE(case_path("feature_off.cu"), "--raw")->err, "kcache:");
}

TEST(what_nvrtc_reads_otherwise_than_nvcc_is_remarked_on) {
    const char *const *pairs = WORDS(
        "typedef struct { float x, y, z; } __align__(16) P;", "closing brace",
        "struct S { char a; int b; } /* why */ __attribute__((packed));", "closing brace",
        "struct S { char a; } __attribute__((unused, aligned(16)));", "closing brace",
        "struct [[gnu::packed]] S { char a; int b; };", "closing brace",
        "#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__\n#endif", "-D__BYTE_ORDER__=1234",
        "#if BYTE_ORDER == BIG_ENDIAN\n#endif", "add #include <endian.h>",
        "#if 0\n# elif defined(INT_MAX)\n#endif\n__device__ uint u;", "add #include <limits.h>",
        "#ifdef __cpp_lib_void_t\n#endif", "add #include <type_traits>",
        "#ifndef M_PI\n#define M_PI 3\n#endif\n#if 1 // EOF\n#endif", "",
        "#include <tuple>\n__global__ void t(std::tuple<int, float>) {}", "opposite order",
        "__device__ void f() { __asm__ __volatile__(\"membar.gl;\"); }", "-D__asm__=asm",
        "struct __align__(16) S { char a; }; struct __attribute__((packed)) T { char a; };", "",
        "__device__ void f() {}\n__align__(16) __device__ float a[4];", "",
        "__device__ void f() {}\n__attribute__((noinline)) __device__ void aligned_load() {}", "");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2) {
        const char *log =
            log_for_arch(daemon, text("%s\n__global__ void k() {}", pairs[0]), "sm_90");
        assert_contains(log, pairs[1]);
        assert_int_equal(strstr(log, "kcache:") != NULL, pairs[1][0] != '\0');
    }
}

TEST(what_only_gcc_has_is_called_so) {
    const char *const *pairs =
        WORDS("__device__ float f = __FLT_MAX__;", "GNU extensions",
              "__device__ int f(int x) { return __builtin_popcount(x); }", "GNU extensions",
              "__device__ double f(int x) { return sqrt(x); }", "cast the arguments",
              "#include <byteswap.h>", "is a host header");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2)
        assert_contains(error_of(daemon, pairs[0], NULL)->message, pairs[1]);
}

TEST(a_construct_of_a_later_standard_names_the_option) {
    const char *const *sources = WORDS(
        "__global__ void k() { []<class T>(T) {}(1); }", "__device__ void f(auto x) {}",
        "template <class T> requires(sizeof(T) > 1) __device__ void f(T) {}",
        "template <class T> __device__ void f(T) requires(sizeof(T) > 1) {}",
        "__device__ consteval int f() { return 1; }", "__device__ constinit int x = 1;",
        "struct A { int a; __device__ bool operator==(const A &) const = default; };",
        "enum class E { a }; __global__ void k() { using enum E; }",
        "__global__ void k(int2 *p) { *p = {.x = 1, .y = 2}; }",
        "template <float F> __global__ void k() {}", "struct A { int a; }; template <A> struct B;",
        "struct A { int bits : 3 = 1; };", "struct A { __device__ explicit(true) A(int); };",
        "__device__ constexpr int f() { int x; return x = 1; }", "__device__ char8_t c;");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *sources; sources++) {
        assert_contains(error_of(daemon, *sources, NULL)->message, "compile with --std=c++20");
        must_compile(daemon->client, request_for(*sources, WORDS("--std=c++20")));
    }
    assert_contains(error_of(daemon, case_text("lambda20.cu"), NULL)->message, "--std=c++20");
    assert_contains(error_of(daemon,
                             "__global__ void k() { if constexpr (1) {} auto [x, y] = int2{}; }",
                             WORDS("-std=c++14"))
                        ->message,
                    "--std=c++17");
    assert_lacks(error_of(daemon, "__global__ void k() { int x = ; }", NULL)->message, "--std");
    assert_lacks(error_of(daemon, "struct A { auto x; };", WORDS("-std=c++20"))->message, "--std");
}

TEST(a_library_header_with_host_code_is_blamed_and_replaced) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *source = case_text("cub_umbrella.cu");
    const kcache_error *error = error_of(daemon, source, NULL);
    assert_contains(error->message, "<cub/cub.cuh> brings in code for the host");
    assert_contains(error->message, "include <cub/block/block_reduce.cuh> instead");
    assert_in_range(occurrences(error->log, "error: "), 1, 3);
    must_compile(
        daemon->client,
        request_for(text("#include <cub/block/block_reduce.cuh>%s", strchr(source, '\n')), NULL));
    write_text("mine.h", case_text("thrust_complex.cu"));
    error = error_of(daemon, "#include <stdio.h>\n#include \"mine.h\"", NULL);
    assert_contains(error->message, "<thrust/complex.h> brings in code for the host");
    assert_contains(error->message, "include <cuda/std/complex> instead");
}

TEST(what_is_for_the_host_is_called_so) {
    /* Whether a real cuBLAS header compiles depends on its release, so this one stands for it. */
    write_text("cublas_v2.h", "#include \"cublas_api.h\"\n");
    write_text("cublas_api.h", "a1 a; b1 b; c1 c; d1 d; e1 e;\n");
    write_text("log.h", "#include <iostream>\n");
    const char *const *pairs = WORDS(
        case_text("exception.cu"), "<exception> is a host header", "#include <sys/time.h>",
        "<sys/time.h> is a host header", "#include <torch/extension.h>", "is a host header",
        case_text("cublas_include.cu"), "<cublas_v2.h> is a host header", "#include \"log.h\"",
        "a host header, which log.h brings in", case_text("host_main.cu"), "keep host code behind",
        "__global__ void k() { std::cout << 1; }", "that is for the host",
        "__global__ void k() { throw 1; }", "exceptions are for the host",
        "#include <cuda.h>\n__global__ void k() { cuInit(0); }", "that library is for the host",
        "#include \"vector.h\"", "add its folder with -I", "__global__ void k(uint32_t *p) {}",
        "because identifier \"uint32_t\" is undefined; add #include <stdint.h>");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2)
        assert_contains(error_of(daemon, pairs[0], WORDS("-I."))->message, pairs[1]);

    kcache_request raw =
        request_for(case_text("cublas_include.cu"), WORDS("-I.", "-default-device"));
    raw.flags = KCACHE_REQUEST_RAW;
    assert_int_equal(
        occurrences(must_fail(daemon->client, raw, KCACHE_ERROR_COMPILE)->log, "error: "), 5);
}

TEST(each_error_that_comes_of_int64_says_so) {
    const char *const *bodies = WORDS(
        "__device__ int64_t f(int64_t x) { return max(x, 0L); }",
        "__device__ size_t f(uint64_t x, size_t y) { return min(x, y); }",
        "__device__ long *f(int64_t *p) { return p; }",
        "__device__ void g(size_t &); __device__ void f(uint64_t x) { g(x); }",
        "template <class T> __device__ void g(T, T); __device__ void f(int64_t x) { g(x, 1L); }",
        "__device__ void g(int); __device__ void g(long); __device__ void f(int64_t x) { g(x); }",
        "__device__ void f(int64_t) {}\n__device__ void f(long long) {}",
        "#include <limits>\ntypedef long int64_t;",
        "template <class T> struct S; template <> struct S<long> {};\n__device__ S<int64_t> s;");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *bodies; bodies++)
        assert_contains(error_of(daemon, text("#include <stdint.h>\n%s", *bodies), NULL)->message,
                        INT64_CAUSE);
    for (bodies = WORDS("__device__ float *f(int64_t *p) { return p; }",
                        "__device__ long f(int64_t x) { return x + typo; }",
                        "__device__ long f(long long x) { return max(x, 0L); }");
         *bodies; bodies++)
        assert_lacks(error_of(daemon, text("#include <stdint.h>\n%s", *bodies), NULL)->message,
                     INT64_CAUSE);
    assert_contains(
        log_for_arch(daemon, "#include <stdint.h>\n__global__ void k(int_fast32_t) {}", "sm_90"),
        "64 bits under nvcc");
}

TEST(a_link_with_nvccs_int64_says_why_it_fails) {
    const char *use = case_path("int64_use.cu"), *library = case_path("int64_lib.cu");
    daemon_start("a", NULL);
    if (run(WORDS("nvcc", "-arch=sm_90", "-dc", use, library))->status != 0)
        skip();
    assert_contains(expect(COMPILE(use, "--link", "int64_lib.o"), 1), INT64_CAUSE);
    assert_contains(expect(COMPILE(library, "--link", "int64_use.o"), 1), INT64_CAUSE);
}

TEST(only_a_raw_log_has_the_nul_of_ptxas) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("saxpy.cu"), WORDS("-Xptxas=-v"));
    for (int is_raw = 0; is_raw < 2; is_raw++) {
        struct span log;
        request.flags = is_raw ? KCACHE_REQUEST_RAW : 0;
        log.data = kcache_module_log(must_compile(daemon->client, request), &log.size);
        assert_true(span_contains(log, "registers"));
        assert_int_equal(span_has_nul(log), is_raw);
    }
    const char *json = expect(COMPILE(case_path("extern_call.cu"), "--json", "--link",
                                      case_path("extern_def.cu"), "--", "-dlto", "-Xptxas", "-v"),
                              0);
    assert_contains(json, "registers");
    assert_lacks(json, "\\u0000");
}

TEST(a_stand_in_that_libcudacxx_cannot_serve_fails_only_when_used) {
    const char *chrono = "#if __has_include(<chrono>)\n#include <chrono>\n#endif\n";
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, request_for(chrono, WORDS("-std=c++14")));
    assert_contains(
        error_of(daemon, text("%sstd::chrono::seconds s;", chrono), WORDS("-std=c++14"))->message,
        "compile with --std=c++17");
    assert_contains(error_of(daemon, "#include <cuda/std/later>", NULL)->message,
                    "needs a newer CCCL");
}

TEST(an_old_cccl_is_told_from_none) {
    const char *wheels = getenv("KCACHE_TEST_PYTHON");
    const char *use = "#include <numbers>\n__device__ double d = std::numbers::pi;";
    if (!wheels)
        skip();
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", text("%s/12", wheels)));
    write_text("old/cuda/std/version", "\n");
    must_compile(daemon->client,
                 request_for("#include <memory>\n#include <source_location>", NULL));
    assert_contains(error_of(daemon, use, NULL)->message, "if the toolkit lacks CCCL");
    assert_contains(error_of(daemon, use, WORDS("-Iold"))->message, "needs a newer CCCL");
}

TEST(a_member_that_the_host_lays_out_otherwise_is_noted) {
    /* The note goes by the text alone, so these stand for the headers, which take seconds. */
    const char *types = "namespace std { template <class> struct complex {};\n"
                        "template <class> struct atomic {}; template <int> struct bitset {}; }\n"
                        "namespace cuda { namespace std = ::std; }\n__global__ void k() {}\n";
    const char *harmless =
        "struct S { cuda::std::complex<float> a; std::complex<float> *p; std::atomic<int> i;\n"
        "    typedef std::bitset<8> B; __device__ std::bitset<8> f(std::bitset<8> x, int) {\n"
        "    std::bitset<8> y = x; return y; } };\n"
        "template <class T> __device__ T g() { std::complex<T> z; }";
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *member =
             WORDS("std::complex<float> z", "std::bitset<8> b[2]", "std::atomic<char> c{}");
         *member; member++)
        assert_contains(log_for_arch(daemon,
                                     text("%sstruct { float a; %s; } typedef S;", types, *member),
                                     "sm_90"),
                        "is not the host's");
    assert_lacks(log_for_arch(daemon, text("%s%s", types, harmless), "sm_90"), "kcache:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_branch_for_the_gpus_own_target_is_noted),
        SCRATCH_TEST(what_nvrtc_reads_otherwise_than_nvcc_is_remarked_on),
        SCRATCH_TEST(what_only_gcc_has_is_called_so),
        SCRATCH_TEST(a_construct_of_a_later_standard_names_the_option),
        SCRATCH_TEST(a_library_header_with_host_code_is_blamed_and_replaced),
        SCRATCH_TEST(what_is_for_the_host_is_called_so),
        SCRATCH_TEST(each_error_that_comes_of_int64_says_so),
        SCRATCH_TEST(a_link_with_nvccs_int64_says_why_it_fails),
        SCRATCH_TEST(only_a_raw_log_has_the_nul_of_ptxas),
        SCRATCH_TEST(a_stand_in_that_libcudacxx_cannot_serve_fails_only_when_used),
        SCRATCH_TEST(an_old_cccl_is_told_from_none),
        SCRATCH_TEST(a_member_that_the_host_lays_out_otherwise_is_noted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
