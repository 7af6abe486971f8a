/* With a precompiled header, every result must be that of a daemon which has none. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/settings/settings.h"
#include "tests/support/manage.h"
#include "tests/support/reference.h"

#define USE_F "__global__ void k(int *p) { *p = f(); }\n"
#define F(body) "inline __device__ int f() { " body " }\n"
#define NOT_INLINED "template <class T> __device__ __noinline__ int q(T) { return clock(); }\n"

struct pair {
    struct daemon *eager, *plain;
};

static struct pair start_pair(void) {
    return (struct pair){daemon_start("a", WORDS("--pch-threshold", "0")),
                         daemon_start("b", WORDS("--pch-memory", "0", "--cache-dir", "plain"))};
}

static const char *headers_of(const kcache_module *module) {
    const char *all = "";
    for (size_t i = 0; kcache_module_header(module, i); i++)
        all = text("%s %s", all, kcache_module_header(module, i));
    return all;
}

/* Returns whether a PCH served. Equal ids mean equal manifests. */
static bool compile_alike(struct pair pair, kcache_request request) {
    long before = status_count(pair.eager, "pch_compiles");
    kcache_module *modules[2] = {0};
    kcache_code code = kcache_compile(pair.plain->client, &request, &modules[0]);
    if (code != KCACHE_OK) {
        const char *log = text("%s", kcache_last_error()->log);
        assert_string_equal(must_fail(pair.eager->client, request, code)->log, log);
        return false;
    }
    kcache_module_free(modules[0]);
    const kcache_module *plain = must_compile(pair.plain->client, request),
                        *own = must_compile(pair.eager->client, request);
    assert_origin(own, "compiled");
    assert_string_equal(kcache_module_log(own, NULL), kcache_module_log(plain, NULL));
    assert_string_equal(output_of(own, KCACHE_OUTPUT_PTX).data,
                        output_of(plain, KCACHE_OUTPUT_PTX).data);
    assert_true(
        span_equal(output_of(own, KCACHE_OUTPUT_CUBIN), output_of(plain, KCACHE_OUTPUT_CUBIN)));
    assert_true(
        span_equal(output_of(own, KCACHE_OUTPUT_LTOIR), output_of(plain, KCACHE_OUTPUT_LTOIR)));
    assert_string_equal(headers_of(own), headers_of(plain));
    assert_string_equal(kcache_module_id(own), kcache_module_id(plain));
    return status_count(pair.eager, "pch_compiles") > before;
}

static kcache_request varied(kcache_request request) {
    static int count;
    request.source = text("%s// %d\n", request.source, count++);
    return request;
}

/* The first compile is remembered, and the second has the PCH made. */
static void warm_up(const struct daemon *daemon, kcache_request request) {
    for (int i = 0; i < 2; i++)
        must_compile(daemon->client, varied(request));
    WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
}

/* The request can have a shorter PCH made, and wait for it if slots are few. */
enum { EITHER = 2 };

static const struct scenario {
    const char *header, *preamble, *rest;
    int serves;                          /* true, false or EITHER */
    const char *option, *other_preamble; /* of the source that comes after the PCH */
} scenarios[] = {
    {F("return 1;"), "#include \"h.h\"\n", USE_F, true, NULL,
     "// a\n\n/* b\n*/ #include \"h.h\"\n#define LATER 1\n"},
    /* Warnings of the header, of the source and of a late instance, and one remark. */
    {"#warning early\ntemplate <class T> __device__ int g() { int z; return 1; }\n" F(
         "int y; return g<int>();"),
     "#include \"h.h\"\n", "__device__ void u() { int q; }\n" USE_F, true, NULL, NULL},
    {F("return 1;"), "#include \"h.h\"\n", "__device__ void u() { int q; }\n" USE_F, true, NULL,
     NULL},
    /* Symbols that have the program's name in them, and state that pragmas leave. */
    {"namespace { __device__ int v = 3; }\nstatic __device__ int s;\n" F(
         "assert(s); return v++ + s++;"),
     "#include \"h.h\"\n", "extern \"C\" " USE_F, true, "-rdc=true", NULL},
    {"#pragma pack(push, 1)\n#pragma nv_diag_suppress 177\n", "#include \"h.h\"\n",
     "struct S { char a; int b; };\n" F("int u; return sizeof(S);") USE_F, true, NULL, NULL},
    {"#if __has_include(\"absent/x.h\")\n#error\n#endif\n#include <cuda_fp16.h>\n" F("return 1;"),
     "#ifndef A\n#include \"h.h\"\n#endif\n",
     USE_F "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n", true, "-Iinclude", NULL},
    {"+ 1\n", "#define X\n#include <cuda_fp16.h>\n",
     F("return 0\n#include \"h.h\"\n#include \"h.h\"\n;") USE_F, true, NULL, NULL},
    {"#undef N\n#define N 2\n", "#include \"h.h\"\n",
     "struct A;\n#undef N\n#include \"h.h\"\n" F("return N;") USE_F, true, NULL, NULL},
    {F("return 1;"), "", USE_F, true, "--pre-include=h.h", NULL},
    {F("return 1;"), "#include \"h.h\"\n", USE_F, true, "-lineinfo", NULL},
    /* NVRTC itself gets these wrong with a PCH. */
    {"#pragma once\n#undef N\n#define N 2\n", "#include \"h.h\"\n",
     "struct A;\n#undef N\n#define N 3\n#include \"link.h\"\n" F("return N;") USE_F, false, NULL,
     NULL},
    {"ONCE\n#undef N\n#define N 2\n", "#define ONCE _Pragma(\"once\")\n#include \"h.h\"\n",
     "struct A;\n#undef N\n#define N 3\n#include \"link.h\"\n" F("return N;") USE_F, false, NULL,
     NULL},
    {"struct S { char a; double b; };\n", "\n\n\n#pragma pack(__LINE__)\n#include \"h.h\"\n",
     F("return sizeof(S);") USE_F, true, NULL, NULL},
    {F("return 1;"), "#include \"h.h\"\n", USE_F, false, NULL,
     "/* src/*.in */\n#include \"h.h\"\n"},
    {F("return 1;"), "#include \"h.h\"\n", USE_F, false, NULL, "// what?\?!\n#include \"h.h\"\n"},
    {F("return 1;"), "", USE_F, false, "--pre-include=h.h", "/* src/*.in */\n"},
    {F("return N;"), "#define N 2\n#include \"h.h\"\n", USE_F, false, NULL,
     "/* *\\\n/\n#define N 1\n/* */\n#define N 2\n#include \"h.h\"\n"},
    {F("return sizeof __BASE_FILE__;"), "#include \"h.h\"\n", USE_F, false, NULL, NULL},
    {"#define CAT(a, b) a##b\n" F("return sizeof CAT(__BAS, E_FILE__);"), "#include \"h.h\"\n",
     USE_F, false, NULL, NULL},
    {NOT_INLINED, "#include \"h.h\"\n", F("return q([] {});") USE_F, false, "-G", NULL},
    {NOT_INLINED, "#include \"h.h\"\n", F("return q([] {});") "extern \"C\" " USE_F, false, "-dlto",
     NULL},
    {F("return 1;"), "  /* x */ #warning top\n#include \"h.h\"\n", USE_F, false, "-lineinfo", NULL},
    {"#define HERE __LINE__\n",
     "#include \"h.h\"\n#if HERE == 2\n#define N 2\n#else\n#define N 3\n#endif\n#include "
     "<cuda_fp16.h>\n",
     F("return N;") USE_F, EITHER, NULL,
     "\n#include \"h.h\"\n#if HERE == 2\n#define N 2\n#else\n#define N 3\n#endif\n#include "
     "<cuda_fp16.h>\n"},
    {F("return 1;"), "#define N 1\n#include \"h.h\"\n", "#define N 2\n" USE_F, false, NULL, NULL},
    {F("return 1;"), "#warning top\n#include \"h.h\"\n", USE_F, false, NULL, NULL},
    {F("return N;"), "// \\\n#define N 1\n#define N 2\n#include \"h.h\"\n", USE_F, false, NULL,
     "#define N 1\n#define N 2\n#include \"h.h\"\n"},
    /* It makes none for these, or the source has an error. */
    {"namespace a {\n" F("return 1;"), "#include \"h.h\"\n", "}\nusing a::f;\n" USE_F, false, NULL,
     NULL},
    {F("return __DATE__[0];"), "#include \"h.h\"\n", USE_F, false, NULL, NULL},
    {"#warning early\n" F("return 1;"), "#include \"h.h\"\n", USE_F, false, NULL,
     "#include \"h.h\"\nwrong\n"},
};

TEST(a_result_is_that_of_a_plain_compile) {
    struct pair pair = start_pair();
    assert_int_equal(symlink("h.h", "link.h"), 0);
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        const struct scenario *scenario = &scenarios[i];
        const char *const *options = WORDS(text("-DSCENARIO=%zu", i), scenario->option);
        write_text("h.h", scenario->header);
        warm_up(pair.eager, request_for(text("%s%s", scenario->preamble, scenario->rest), options));
        kcache_request request = request_for(
            text("%s%s", scenario->other_preamble ? scenario->other_preamble : scenario->preamble,
                 scenario->rest),
            options);
        bool has_workdir = scenario->option && strchr("lGd", scenario->option[1]);
        request.name = has_workdir ? request.name : "another name.cu";
        if (compile_alike(pair, request) != scenario->serves && scenario->serves != EITHER)
            fail_msg("scenario %zu: a PCH should%s have served", i, scenario->serves ? "" : " not");
        WAIT_UNTIL(status_count(pair.eager, "pchs_being_made") == 0);
    }
}

/* NVRTC trims white space off an option, and so must the check that keeps these from a PCH. */
TEST(a_raw_option_rules_out_a_pch_however_it_is_padded) {
    struct pair pair = start_pair();
    write_text("h.h", F("return 1;"));
    for (const char *const *option = WORDS("-DPLAIN", " -G", "-G\n", " -dlto", "\t--device-debug");
         *option; option++) {
        kcache_request request = request_for("#include \"h.h\"\n" USE_F, WORDS(*option));
        request.flags = KCACHE_REQUEST_RAW;
        warm_up(pair.eager, request);
        assert_int_equal(compile_alike(pair, varied(request)), strcmp(*option, "-DPLAIN") == 0);
    }
}

TEST(an_option_rules_out_a_pch_after_a_pre_include_too) {
    struct pair pair = start_pair();
    write_text("h.h", F("return 1;"));
    for (const char *const *option = WORDS("-DPLAIN", "-G", "-dlto"); *option; option++) {
        kcache_request request = request_for(USE_F, WORDS("--pre-include=h.h", *option));
        request.flags = KCACHE_REQUEST_RAW;
        warm_up(pair.eager, request);
        assert_int_equal(compile_alike(pair, varied(request)), strcmp(*option, "-DPLAIN") == 0);
    }
}

TEST(a_header_that_is_edited_deleted_or_shadowed_is_seen) {
    struct pair pair = start_pair();
    const char *const *options = WORDS("-Ifirst", "-Isecond");
    kcache_request request = request_for("#include <outer.h>\n" USE_F, options);
    write_text("second/outer.h", "#warning outer\n#include <inner.h>\n");
    write_text("second/inner.h", F("return 7001;"));
    warm_up(pair.eager, request);
    assert_true(compile_alike(pair, request));
    assert_contains(kcache_module_log(compile_like_nvrtc(pair.eager, varied(request)), NULL),
                    "#warning outer");
    for (const char *const *deed =
             WORDS("sed -i s/7001/7002/ second/inner.h",
                   "mkdir first && sed s/7002/7003/ second/inner.h >first/inner.h",
                   "rm first/inner.h second/inner.h");
         *deed; deed++) {
        expect(run(WORDS("sh", "-c", *deed)), 0);
        assert_false(compile_alike(pair, request)); /* nor is the entry that the PCH gave a hit */
        if (strncmp(*deed, "rm", 2) == 0)
            break;
        warm_up(pair.eager, request);
        assert_true(compile_alike(pair, varied(request)));
    }
    write_text("second/inner.h", F("return 7001;"));
    assert_int_equal(rmdir("first"), 0);
    assert_true(compile_alike(pair, varied(request)));
    assert_int_equal(status_count(pair.eager, "pchs_made"), 3);
}

TEST(heavy_includes_get_one_by_default_across_processes_and_those_under_the_threshold_none) {
    use_default_pchs(true);
    struct pair pair = {daemon_start("a", NULL),
                        daemon_start("b", WORDS("--pch-memory", "0", "--cache-dir", "plain"))};
    use_default_pchs(false);
    CLEANUP(settings_free) struct settings defaults;
    settings_read(&defaults, 1, (char *[]){"kcached", NULL});
    assert_int_equal(defaults.pch_threshold_ms, 200);
    struct daemon *picky = daemon_start("c", WORDS("--pch-threshold", "100000"));
    write_text("h.h", F("return 1;"));
    warm_up(picky, request_for("#include \"h.h\"\n" USE_F, NULL));
    assert_int_equal(status_count(picky, "pch_bytes"), 0);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(status_count(pair.eager, "pch_bytes"), 0);
        write_text(text("sort%d.cu", i), case_text("cub_sort.cu"));
        finish_compile(start_compile(pair.eager->socket, text("sort%d.cu", i)));
    }
    WAIT_UNTIL(status_count(pair.eager, "pchs_being_made") == 0);
    assert_true(compile_alike(pair, request_for(case_text("cub_sort.cu"), NULL)));
    assert_contains(expect(KCACHE("status"), 0), "Headers    1 precompiled");
}

TEST(a_header_that_changes_with_every_compile_gets_none) {
    struct daemon *daemon = daemon_start("a", WORDS("--pch-threshold", "0"));
    for (int i = 0; i < 3; i++) {
        write_text("h.h", text(F("return %d;"), i));
        must_compile(daemon->client, varied(request_for("#include \"h.h\"\n" USE_F, NULL)));
    }
    assert_int_equal(status_count(daemon, "pch_bytes"), 0);
}

TEST(sources_share_the_start_that_they_have_in_common) {
    struct pair pair = start_pair();
    write_text("common.h", "#define COMMON 1\n");
    for (int i = 0; i < 3; i++) {
        write_text(text("own%d.h", i), text(F("return COMMON + %d;"), i));
        assert_int_equal(
            compile_alike(
                pair, request_for(text("#include \"common.h\"\n#include \"own%d.h\"\n" USE_F, i),
                                  NULL)) &&
                i != 1,
            i == 2);
        WAIT_UNTIL(status_count(pair.eager, "pchs_being_made") == 0);
    }
    kcache_request request = request_for("#include \"common.h\"\n" F("return COMMON;") USE_F, NULL);
    request.name = "common.h"; /* which then includes itself */
    assert_false(compile_alike(pair, request));
}

TEST(headers_in_memory_count_by_their_bytes) {
    struct pair pair = start_pair();
    kcache_header header = {"m.h", F("return 7001;")};
    kcache_request request = request_for("#include \"m.h\"\n" USE_F, NULL);
    request.headers = &header;
    request.header_count = 1;
    warm_up(pair.eager, request);
    assert_true(compile_alike(pair, request));
    header.text = F("return 7002;");
    assert_false(compile_alike(pair, request));
}

TEST(memory_is_bounded_and_one_slot_is_enough) {
    struct daemon *daemon =
        daemon_start("a", WORDS("--pch-threshold", "0", "--pch-memory", "20M", "--jobs", "1"));
    write_text("h.h", F("return 1;"));
    for (int i = 0; i < 4; i++) {
        warm_up(daemon, request_for(text("#define N %d\n#include \"h.h\"\n" USE_F, i), NULL));
        assert_in_range(status_count(daemon, "pch_bytes"), 1, 20 << 20);
    }
    assert_int_equal(status_count(daemon, "pchs_made"), 4);
    assert_int_equal(status_count(daemon, "pch_compiles"), 4);
    struct daemon *cramped = daemon_start("b", WORDS("--pch-threshold", "0", "--pch-memory", "1M"));
    warm_up(cramped, request_for("#include \"h.h\"\n" USE_F, NULL));
    assert_int_equal(status_count(cramped, "pchs_made"), 0);
}

TEST(no_user_gets_anothers) {
    struct daemon *daemon = daemon_start("a", WORDS("--pch-threshold", "0", "--jobs", "1"));
    kcache_request request = request_for("#include \"h.h\"\n" USE_F, NULL);
    write_text("h.h", F("return 1;"));
    warm_up(daemon, request);
    become(61001);
    kcache_client *stranger = client_for(daemon->socket, 0);
    must_compile(stranger, varied(request));
    assert_int_equal(status_count(daemon, "pch_compiles"), 1);
    must_compile(stranger, varied(request));
    assert_int_equal(status_count(daemon, "pch_count"), 2);
}

TEST(one_does_not_outlive_its_fork_server) {
    struct pair pair = start_pair();
    kcache_request request = request_for("#include \"h.h\"\n" USE_F, NULL);
    write_text("h.h", F("return 1;"));
    warm_up(pair.eager, request);
    pid_t daemon = pair.eager->process->pid;
    kill(
        (pid_t)strtol(read_bytes(text("/proc/%d/task/%d/children", daemon, daemon)).data, NULL, 10),
        SIGKILL);
    compile_alike(pair, varied(request));
    WAIT_UNTIL(status_count(pair.eager, "pchs_made") == 2);
    assert_true(compile_alike(pair, request));
    assert_int_equal(status_count(pair.eager, "pch_count"), 1);
}

TEST(the_first_nvrtc_that_has_them_works_too) {
    const char *wheels = getenv("KCACHE_TEST_PYTHON");
    if (!wheels)
        skip();
    struct daemon *daemon =
        daemon_start("a", WORDS("--pch-threshold", "0", "--toolkit", text("%s/12", wheels)));
    kcache_request request =
        request_for("#include \"h.h\"\n__device__ void u() { int q; }\n" USE_F, NULL);
    write_text("h.h", "#warning early\n" F("return 1;"));
    warm_up(daemon, request);
    long before = status_count(daemon, "pch_compiles");
    compile_like_nvrtc(daemon, request);
    assert_int_equal(status_count(daemon, "pch_compiles"), before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_result_is_that_of_a_plain_compile),
        SCRATCH_TEST(a_raw_option_rules_out_a_pch_however_it_is_padded),
        SCRATCH_TEST(an_option_rules_out_a_pch_after_a_pre_include_too),
        SCRATCH_TEST(a_header_that_is_edited_deleted_or_shadowed_is_seen),
        SCRATCH_TEST(
            heavy_includes_get_one_by_default_across_processes_and_those_under_the_threshold_none),
        SCRATCH_TEST(a_header_that_changes_with_every_compile_gets_none),
        SCRATCH_TEST(sources_share_the_start_that_they_have_in_common),
        SCRATCH_TEST(headers_in_memory_count_by_their_bytes),
        SCRATCH_TEST(memory_is_bounded_and_one_slot_is_enough),
        SCRATCH_TEST(no_user_gets_anothers),
        SCRATCH_TEST(one_does_not_outlive_its_fork_server),
        SCRATCH_TEST(the_first_nvrtc_that_has_them_works_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
