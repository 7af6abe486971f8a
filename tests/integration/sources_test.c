/* Sources as people write and save them. */
#include <stdlib.h>

#include "tests/support/reference.h"

#define BUMP "extern \"C\" __global__ void bump(int *p) { p[threadIdx.x] += 3; }"

static kcache_request request_of(struct span source) {
    kcache_request request = request_for(source.data, NULL);
    request.source_size = source.size;
    return request;
}

static struct span in_utf16(const char *ascii, bool is_big, bool has_mark) {
    struct buffer bytes = {0};
    buffer_append(&bytes, span_of(is_big ? "\xfe\xff" : "\xff\xfe", has_mark ? 2 : 0));
    for (; *ascii; ascii++)
        buffer_append(&bytes, span_of((char[]){0, *ascii, 0} + !is_big, 2));
    return span_of(at_end(free, bytes.data), bytes.size);
}

TEST(every_way_of_saving_gives_the_same_kernel) {
    const struct span forms[] = {
        read_bytes(case_path("bom.cu")),
        read_bytes(case_path("cr_only.cu")),
        read_bytes(case_path("utf16.cu")),
        span_text("// a\r\n#define N \\\r\n 1\r\n" BUMP "\r\n\x1a"),
        span_text("// a\r\r\n#define N \\\r\r\n 1\r\r\n" BUMP),
        span_text("// caf\xe9 \xb5s\n" BUMP " // no newline"),
        span_of(BUMP, sizeof BUMP),
        in_utf16("// a\r\n" BUMP, false, true),
        in_utf16("// a\r" BUMP, true, true),
        in_utf16(BUMP, true, false),
    };
    struct daemon *daemon = daemon_start("a", NULL);
    struct span clean =
        output_of(must_compile(daemon->client, request_for(BUMP, NULL)), KCACHE_OUTPUT_CUBIN);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const char *header = text("my h\xc3\xa9"
                                  "aders/%zu \xe9.h",
                                  i);
        write_bytes(header, forms[i]);
        kcache_request requests[] = {request_of(forms[i]),
                                     request_for(text("#include \"%s\"\n", header), NULL)};
        for (size_t j = 0; j < COUNT_OF(requests); j++)
            assert_true(span_equal(
                output_of(must_compile(daemon->client, requests[j]), KCACHE_OUTPUT_CUBIN), clean));
        assert_contains(expect(COMPILE(header), 0), "kernel  bump");
    }
}

TEST(utf16_keeps_what_is_not_ascii) {
    static const char source[] =
        "\xff\xfe#\0w\0a\0r\0n\0i\0n\0g\0 \0\xe9\0\xac\x20\x3d\xd8\x00\xde\n\0";
    const kcache_module *module = must_compile(daemon_start("a", NULL)->client,
                                               request_of(span_of(source, sizeof source - 1)));
    assert_contains(kcache_module_log(module, NULL), "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
}

TEST(an_in_memory_header_is_cleaned_too) {
    kcache_request request = request_for("#include \"m.h\"", NULL);
    request.headers = &(kcache_header){"m.h", "\xef\xbb\xbf// a\r" BUMP};
    request.header_count = 1;
    assert_int_equal(
        kcache_module_kernel_count(must_compile(daemon_start("a", NULL)->client, request)), 1);
}

TEST(text_that_cannot_be_mended_is_refused_by_name) {
    daemon_start("a", NULL);
    write_text("k.cu", text("#include \"%s\"\n", case_path("nul.cu")));
    write_bytes("wide.cu", span_of("\xff\xfe\0\0x\0\0\0", 8));
    assert_contains(expect(COMPILE(case_path("nul.cu")), 1), "nul.cu has a NUL byte on line 2");
    assert_contains(expect(COMPILE("k.cu"), 1), "nul.cu has a NUL byte on line 2");
    assert_contains(expect(COMPILE("wide.cu"), 1), "wide.cu is in UTF-32");
}

TEST(standard_headers_compile_without_a_word) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *name = WORDS("std_headers.cu", "stand_ins.cu"); *name; name++)
        assert_string_equal(
            kcache_module_log(compile_like_nvrtc(daemon, request_for(case_text(*name), NULL)),
                              NULL),
            "");
}

TEST(the_toolkits_libraries_compile_beside_the_stand_ins) {
    const char *source =
        "#include <math.h>\n#include <cstdint>\n#include <cub/warp/warp_reduce.cuh>\n"
        "#include <cooperative_groups.h>\n#include <cuda_fp16.h>\n#include "
        "<curand_kernel.h>\n#include <limits>\n"
        "__global__ void k(__half *p, curandState *s) { *p = curand_uniform(s) * INFINITY;\n"
        "    cooperative_groups::this_thread_block().sync(); }\n";
    assert_string_equal(
        kcache_module_log(must_compile(daemon_start("a", NULL)->client, request_for(source, NULL)),
                          NULL),
        "");
}

TEST(a_users_own_standard_header_comes_first) {
    write_text("mine/stdint.h", "typedef char uint64_t;\n");
    must_compile(daemon_start("a", NULL)->client,
                 request_for("#include <stdint.h>\nstatic_assert(sizeof(uint64_t) == 1, \"\");",
                             WORDS("-Imine")));
}

TEST(cutlass_compiles_after_one_retry) {
    const char *cutlass = getenv("KCACHE_TEST_CUTLASS");
    if (!cutlass)
        skip();
    daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        const struct process *process =
            COMPILE(case_path("cutlass_entry.cu"), "--", text("-I\"%s\"", cutlass), "--std=c++20",
                    "--restrict", "--dopt=on");
        assert_contains(expect(process, 0), "kernel  greet");
        assert_contains(process->err, "compiled again with -default-device");
    }
}

TEST(a_sure_cure_is_applied_and_noted) {
    const char *const *pairs =
        WORDS("int f() { return 1; } __global__ void k(int *p) { *p = f(); }", "-default-device",
              "__global__ void k(__int128 *p) { ++*p; }", "--device-int128",
              "__global__ void k(int *p) { cudaGetDevice(p); }", "-rdc=true");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2)
        assert_contains(
            kcache_module_log(must_compile(daemon->client, request_for(pairs[0], NULL)), NULL),
            text("kcache: note: compiled again with %s", pairs[1]));
}

TEST(a_common_error_hints_at_its_cure) {
    const char *const *pairs = WORDS(
        case_text("hopper_only.cu"), "--arch sm_90a", case_text("device_blas.cu"),
        "cuBLASDx or CUTLASS", case_text("extern_call.cu"), "elsewhere(int) is undefined",
        "#include <vector>", "host header", "__global__ void k() {} int main() { k<<<1, 1>>>(); }",
        "has a main function", "#include \"mine.h\"", "add its folder with -I",
        "__host__ void f() {}", "or use nvcc", "__global__ void k(__half *p) {}",
        "#include <cuda_fp16.h>", "__global__ void k() { uint32_t x; }", "#include <stdint.h>",
        "template <class T> concept Any = true;", "--std=c++20",
        "__global__ void k() { cudaDeviceSynchronize(); }", "cudaStreamTailLaunch",
        "__global__ void k() {\xc2\xa0}", "no-break space");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2)
        assert_contains(
            must_fail(daemon->client, request_for(pairs[0], NULL), KCACHE_ERROR_COMPILE)->message,
            pairs[1]);
    kcache_request request = request_for(case_text("hopper_only.cu"), NULL);
    request.arch = "sm_90a";
    compile_like_nvrtc(daemon, request);
    request = request_for("__global__ void k() { asm(\"griddepcontrol.wait;\"); }", NULL);
    request.arch = "sm_80";
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->message,
                    "--arch sm_90 or later");
    assert_contains(expect(COMPILE(case_path("smem.cu"), "--", "-DWORDS=70000"), 1),
                    "extern __shared__");
}

TEST(raw_mode_has_no_conveniences) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request requests[] = {
        request_for(case_text("bom.cu"), NULL),
        request_for("#include <stdint.h>", NULL),
        request_for("#include <cuda_fp16.h>", NULL),
        request_for("int f() { return 1; }", NULL),
        request_for(BUMP, WORDS("-O3")),
        naming(request_for("__global__ void k() {}", NULL), WORDS("_Z1kv")),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        must_compile(daemon->client, requests[i]);
        requests[i].flags = KCACHE_REQUEST_RAW;
        assert_lacks(must_fail(daemon->client, requests[i], KCACHE_ERROR_COMPILE)->log, "kcache:");
    }
    kcache_request bare = request_for(case_text("cr_only.cu"), NULL);
    bare.arch = NULL;
    bare.flags = KCACHE_REQUEST_RAW;
    const kcache_module *module = compile_like_nvrtc(daemon, bare);
    assert_null(kcache_module_option(module, 0));
    assert_string_equal(kcache_module_log(module, NULL), "");
    assert_contains(expect(COMPILE(case_path("std_headers.cu"), "--raw"), 1), "cstdint");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_way_of_saving_gives_the_same_kernel),
        SCRATCH_TEST(utf16_keeps_what_is_not_ascii),
        SCRATCH_TEST(an_in_memory_header_is_cleaned_too),
        SCRATCH_TEST(text_that_cannot_be_mended_is_refused_by_name),
        SCRATCH_TEST(standard_headers_compile_without_a_word),
        SCRATCH_TEST(the_toolkits_libraries_compile_beside_the_stand_ins),
        SCRATCH_TEST(a_users_own_standard_header_comes_first),
        SCRATCH_TEST(cutlass_compiles_after_one_retry),
        SCRATCH_TEST(a_sure_cure_is_applied_and_noted),
        SCRATCH_TEST(a_common_error_hints_at_its_cure),
        SCRATCH_TEST(raw_mode_has_no_conveniences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
