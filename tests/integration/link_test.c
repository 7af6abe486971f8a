/* Linking: every kind of input, each cached apart, and errors whatever nvJitLink returns. */
#include "tests/support/daemon.h"

#define CALL case_path("extern_call.cu")
#define DEFINITION case_path("extern_def.cu")

static void make(const char *source, const char *output) {
    expect(COMPILE(source, "-o", output, "--", "-rdc=true", "-w"), 0);
}

static struct daemon *start_with_inputs(void) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *kind = WORDS("cubin", "ptx", "ltoir"); *kind; kind++) {
        make(CALL, text("call.%s", *kind));
        make(DEFINITION, text("def.%s", *kind));
    }
    assert_int_equal(run(WORDS("ar", "rc", "def.a", "def.cubin"))->status, 0);
    return daemon;
}

TEST(every_kind_links_with_every_kind) {
    start_with_inputs();
    const char *const *definitions =
        WORDS(DEFINITION, "def.cubin", "def.ptx", "def.ltoir", "def.a");
    for (const char *const *call = WORDS(CALL, "call.cubin", "call.ptx", "call.ltoir"); *call;
         call++) {
        assert_contains(expect(COMPILE(*call), 1), "kcache: elsewhere(int) is undefined");
        for (const char *const *definition = definitions; *definition; definition++)
            assert_contains(expect(COMPILE(*call, "--link", *definition), 0), "kernel  caller");
    }
}

TEST(ptx_links_however_its_lines_end) {
    start_with_inputs();
    assert_int_equal(run(WORDS("sh", "-c", "tr '\\n' '\\r' <def.ptx >cr.ptx"))->status, 0);
    expect(COMPILE(CALL, "--link", "cr.ptx"), 0);
}

TEST(a_second_definition_is_an_error_in_every_kind) {
    start_with_inputs();
    const char *const *definitions =
        WORDS(DEFINITION, "def.cubin", "def.ptx", "def.ltoir", "def.a");
    for (const char *const *first = definitions; *first; first++) {
        for (const char *const *second = first; *second; second++)
            assert_contains(expect(COMPILE(CALL, "--link", *first, "--link", *second), 1),
                            "kcache: elsewhere(int) is defined twice");
    }
    assert_contains(expect(COMPILE(CALL, "--link", CALL, "--link", DEFINITION), 1),
                    "caller is defined twice");
    write_text("v.cu", "namespace cfg { __device__ int mode; }");
    write_text(
        "u.cu",
        "namespace cfg { extern __device__ int mode; } __global__ void k() { cfg::mode++; }");
    make("v.cu", "v.ltoir");
    assert_contains(expect(COMPILE("u.cu", "--link", "v.cu", "--link", "v.cu"), 1),
                    "cfg::mode is defined twice");
    assert_contains(expect(COMPILE("u.cu", "--link", "v.cu", "--link", "v.ltoir"), 1),
                    "cfg::mode is defined twice");
    assert_contains(expect(COMPILE("u.cu", "--link", DEFINITION), 1), "cfg::mode is undefined");
}

TEST(nvccs_objects_link) {
    if (run(WORDS("nvcc", "-arch=sm_90", "-dc", DEFINITION, "-o", "def.o"))->status != 0)
        skip();
    const cJSON *toolkit =
        cJSON_GetObjectItem(status_of(daemon_start("a", NULL)->client), "toolkit");
    write_text("host.c", "int host;");
    assert_int_equal(run(WORDS("sh", "-c", "cc -c host.c && ar rcs lib.a host.o def.o"))->status,
                     0);
    assert_contains(expect(COMPILE(CALL, "--link", "lib.a"), 0), "kernel  caller");
    run(WORDS("nvcc", "-arch=sm_90", "-c", case_path("saxpy.cu"), "-o", "whole.o"));
    assert_contains(expect(COMPILE(DEFINITION, "--link", "whole.o"), 1), "nvcc -dc");
    if (strncmp(json_string(toolkit, "nvrtc_version"), "12.", 3) == 0) {
        assert_contains(COMPILE(CALL, "--link", "def.o")->err, "cannot look inside objects");
        return;
    }
    assert_contains(
        expect(COMPILE(CALL, "--link", "def.o", "--link", DEFINITION, "--", "-dlto"), 1),
        "defined twice");

    run(WORDS("nvcc", "-arch=sm_90", "-fatbin", case_path("saxpy.cu"), "-o", "whole.fatbin"));
    run(WORDS("nvcc", "-arch=sm_90", "-fatbin", "-rdc=true", DEFINITION, "-o", "def.fatbin"));
    run(WORDS("nvcc", "-gencode=arch=compute_90,code=lto_90", "-dc", DEFINITION, "-o", "lto.o"));
    run(WORDS("nvcc", "-gencode=arch=compute_80,code=sm_80", "-dc", DEFINITION, "-o", "old.o"));
    run(WORDS("nvcc", "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]",
              "-gencode=arch=compute_100,code=lto_100", "-rdc=true", "-fatbin", DEFINITION, "-o",
              "others.fatbin"));
    const char *message = expect(COMPILE(CALL, "--link", "others.fatbin"), 1);
    for (const char *const *part = WORDS("others.fatbin is for ", "sm_90a (PTX)", "sm_100 (LTO-IR)",
                                         "and the link for sm_90;");
         *part; part++)
        assert_contains(message, *part);
    assert_contains(expect(COMPILE(DEFINITION, "--link", "whole.fatbin"), 1),
                    "whole.fatbin has no relocatable");
    assert_contains(expect(COMPILE(CALL, "--link", "old.o"), 1),
                    "old.o is for sm_80, and the link for sm_90");
    expect(COMPILE(CALL, "--link", "def.fatbin"), 0);
    expect(COMPILE(CALL, "--link", "lto.o"), 0);
}

TEST(an_edit_to_one_unit_compiles_that_one) {
    for (int is_lto = 0; is_lto < 2; is_lto++) {
        struct daemon *daemon = daemon_start("a", NULL);
        kcache_request request =
            request_for(case_text("extern_call.cu"), is_lto ? WORDS("-dlto") : NULL);
        const char *unit =
            "#include \"n.h\"\n__device__ int elsewhere(int v) { int spare; return v * N; }";
        request.links = &(kcache_link_input){"unit.cu", unit, strlen(unit)};
        request.link_count = 1;
        const struct {
            int n;
            const char *origin;
            long compiles, links;
        } steps[] = {
            {5, "compiled", 2, 1}, {5, "memory", 2, 1}, {6, "compiled", 3, 2}, {5, "memory", 3, 2}};
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            write_text("n.h", text("#define N %d\n", steps[i].n));
            const kcache_module *module = must_compile(daemon->client, request);
            assert_origin(module, steps[i].origin);
            assert_contains(kcache_module_log(module, NULL), "unit.cu(2): warning");
            assert_string_equal(kcache_module_header(module, 0), "n.h");
            assert_int_equal(status_count(daemon, "compiles"), steps[i].compiles);
            assert_int_equal(status_count(daemon, "links"), steps[i].links);
        }
        daemon_stop(daemon);
    }
}

TEST(no_kernel_is_dropped) {
    daemon_start("a", NULL);
    make(case_path("saxpy.cu"), "a_member_with_a_long_name.cubin");
    assert_int_equal(run(WORDS("ar", "rc", "unused.a", "a_member_with_a_long_name.cubin"))->status,
                     0);
    for (const char *const *mode = WORDS("-rdc=true", "-dlto"); *mode; mode++) {
        const char *summary =
            expect(COMPILE(CALL, "--link", DEFINITION, "--link", "unused.a", "--link",
                           case_path("names.cu"), "--kernel", "img::blur<float, 3>", "--kernel",
                           "hidden", "--", *mode),
                   0);
        for (const char *const *name =
                 WORDS("caller", "saxpy", "img::blur<float, 3>", "hidden", "filelocal", "cxx_name");
             *name; name++)
            assert_contains(summary, text("kernel  %s", *name));
    }
    assert_contains(expect(COMPILE(CALL, "--link", DEFINITION, "--kernel", "elsewhere"), 1),
                    "is a __device__ function");
}

TEST(two_static_kernels_may_share_a_name) {
    daemon_start("a", NULL);
    write_text("a.cu", "static __global__ void own(int *p) { *p = 1; } __global__ void a() {}");
    write_text(
        "b.cu",
        "static __global__ void own(int *p) { *p = 2; } template <class T> __global__ void b() {}");
    for (const char *const *mode = WORDS("-rdc=true", "-dlto"); *mode; mode++) {
        expect(COMPILE("a.cu", "--link", "b.cu", "--", *mode), 0);
        assert_contains(
            expect(COMPILE("a.cu", "--link", "b.cu", "--kernel", "own", "--", *mode), 1),
            "fits 2 kernels");
    }
    assert_contains(expect(COMPILE("a.cu", "--link", "b.cu", "--kernel", "b<Unknown>"), 1),
                    "\"Unknown\" is undefined");
}

TEST(an_unfit_input_is_refused_by_name) {
    struct daemon *daemon = start_with_inputs();
    expect(COMPILE(case_path("saxpy.cu"), "-o", "whole.cubin"), 0);
    expect(run(WORDS(built("kcache"), "compile", DEFINITION, "--arch", "sm_80", "-o", "old.cubin",
                     "--", "-dc")),
           0);
    write_bytes("cut.cubin", span_of(read_bytes("def.cubin").data, 1000));
    write_bytes("cut.a", span_of(read_bytes("def.a").data, 1000));
    write_bytes("cut.ltoir", span_of(read_bytes("def.ltoir").data, 100));
    write_text("bad.ptx", ".version 8.0\nnonsense\n");
    write_text("bad.cu", "oops");
    long entries = status_count(daemon, "entries");
    const char *const *pairs =
        WORDS("whole.cubin", "whole.cubin is not relocatable", "old.cubin",
              "old.cubin is for sm_80", "cut.cubin", "cut.cubin is cut short", "cut.a",
              "cut.a is cut short", "cut.ltoir", "kcache: ", "bad.ptx", "the link failed", "bad.cu",
              "bad.cu(1): error", "absent.cu", "cannot read absent.cu");
    for (; *pairs; pairs += 2)
        assert_contains(expect(COMPILE("call.cubin", "--link", "def.cubin", "--link", pairs[0]), 1),
                        pairs[1]);
    assert_int_equal(status_count(daemon, "entries"), entries + 1); /* bad.cu's compile error */
}

static const struct process *compile_for(const char *arch, const char *file, const char *option,
                                         const char *value) {
    return run(WORDS(built("kcache"), "compile", "--arch", arch, file, option, value, "--",
                     "-rdc=true", "-w"));
}

TEST(an_input_for_another_arch_is_named_with_both_archs) {
    static const struct {
        const char *file, *own, *link;
        bool does_link;
    } cases[] = {
        {"d.cubin", "sm_90a", "sm_90", false}, {"d.cubin", "sm_90a", "sm_90a", true},
        {"d.cubin", "sm_90", "sm_90a", true},  {"d.cubin", "sm_100a", "sm_100", false},
        {"d.cubin", "sm_80", "sm_86", true},   {"d.cubin", "sm_86", "sm_80", false},
        {"d.ptx", "sm_90a", "sm_90", false},   {"d.ptx", "sm_90a", "sm_100a", false},
        {"d.ptx", "sm_100", "sm_90", false},   {"d.ptx", "sm_100f", "sm_120", false},
        {"d.ptx", "sm_100f", "sm_103", true},  {"d.ptx", "sm_80", "sm_90", true},
        {"d.ltoir", "sm_100", "sm_90", false}, {"d.ltoir", "sm_100a", "sm_90a", false},
        {"d.ltoir", "sm_90a", "sm_90", true},  {"d.ltoir", "sm_80", "sm_90", true},
    };
    daemon_start("a", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(compile_for(cases[i].own, DEFINITION, "-o", cases[i].file), 0);
        const char *message =
            expect(compile_for(cases[i].link, CALL, "--link", cases[i].file), !cases[i].does_link);
        if (!cases[i].does_link) {
            assert_contains(message, text("%s is for %s", cases[i].file, cases[i].own));
            assert_contains(message, text(", and the link for %s;", cases[i].link));
        }
    }
    write_text("own.cu", "__device__ int elsewhere(int v) {\n"
                         "    asm volatile(\"wgmma.fence.sync.aligned;\"); return v; }");
    expect(compile_for("sm_90a", "own.cu", "-o", "own.ltoir"), 0);
    assert_contains(expect(COMPILE(CALL, "--link", "own.ltoir"), 1),
                    "own.ltoir is for sm_90a (LTO-IR), and the link for sm_90;");
    assert_int_equal(run(WORDS("ar", "rc", "lib.a", "d.cubin"))->status, 0);
    assert_contains(expect(COMPILE(CALL, "--link", "lib.a"), 1), "lib.a(d.cubin) is for sm_86");
}

TEST(an_empty_input_is_named) {
    daemon_start("a", NULL);
    write_text("none.cubin", "");
    write_text("none.cu", "");
    assert_int_equal(run(WORDS("ar", "rc", "lib.a", "none.cubin"))->status, 0);
    assert_contains(expect(COMPILE(DEFINITION, "--link", "none.cubin"), 1),
                    "kcache: none.cubin is empty");
    assert_contains(expect(COMPILE(CALL, "--link", "lib.a"), 1), "lib.a(none.cubin) is empty");
    assert_contains(expect(COMPILE(CALL, "--link", "none.cu"), 1),
                    "kcache: none.cu is empty (0 bytes), and elsewhere(int) is undefined");
    const struct process *whole = COMPILE(CALL, "--link", "none.cu", "--link", DEFINITION);
    assert_contains(expect(whole, 0), "kernel  caller");
    assert_contains(whole->err, "warning: none.cu is empty");
}

TEST(the_device_runtime_comes_in_only_when_needed) {
    enum { RUNTIME_BYTES = 100000 };
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *const option_sets[] = {NULL, WORDS("-rdc=true", "-lcudadevrt"),
                                              WORDS("-dlto"), WORDS("-dlink", "-lcudadevrt"),
                                              WORDS("-dlto", "-dlink")};
    for (size_t i = 0; i < COUNT_OF(option_sets); i++) {
        const kcache_module *nested = must_compile(
            daemon->client, request_for(case_text("nested_launch.cu"), option_sets[i]));
        const kcache_module *flat =
            must_compile(daemon->client, request_for(case_text("saxpy.cu"), option_sets[i]));
        assert_true(output_of(nested, KCACHE_OUTPUT_IMAGE).size > RUNTIME_BYTES);
        assert_int_equal(kcache_module_kernel_count(nested), 2);
        assert_null(kcache_module_undefined(nested, 0, NULL));
        assert_true(output_of(flat, KCACHE_OUTPUT_IMAGE).size < RUNTIME_BYTES);
        assert_int_equal(kcache_module_kernel_count(flat), 1);
    }
    assert_contains(COMPILE(case_path("nested_launch.cu"))->err, "compiled again with -rdc=true");
    assert_contains(COMPILE(case_path("nested_launch.cu"), "--link", DEFINITION)->err,
                    "linked the device runtime");
}

TEST(an_unlinked_module_is_refused_before_the_driver) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_instance *instance = NULL;
    const kcache_module *module =
        must_compile(daemon->client, request_for(case_text("extern_call.cu"), WORDS("-dc")));
    assert_int_equal(kcache_load(module, 0, &instance), KCACHE_ERROR_LINK);
    assert_contains(kcache_last_error()->message, "elsewhere(int) is undefined");
    assert_contains(must_fail(daemon->client,
                              request_for(case_text("extern_call.cu"), WORDS("-dlto", "-dlink")),
                              KCACHE_ERROR_LINK)
                        ->message,
                    "elsewhere(int) is undefined");
}

TEST(dynamic_shared_memory_and_printf_are_not_undefined) {
    daemon_start("a", NULL);
    write_text("k.cu",
               text("%s __global__ void say(int *p) { printf(\"%%p\", malloc(1)); assert(p); }",
                    case_text("smem.cu")));
    for (const char *const *mode = WORDS("-rdc=true", "-dlto"); *mode; mode++)
        assert_contains(expect(COMPILE("k.cu", "--link", DEFINITION, "--", "-DWORDS=4", *mode), 0),
                        "kernel  stage");
}

TEST(a_batch_mixes_links_and_compiles) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *call = case_text("extern_call.cu"), *definition = case_text("extern_def.cu");
    kcache_link_input inputs[] = {{"call.cu", call, strlen(call)},
                                  {"def.cu", definition, strlen(definition)}};
    kcache_request requests[] = {request_for(NULL, NULL), request_for(case_text("saxpy.cu"), NULL),
                                 request_for(NULL, NULL)};
    kcache_module *modules[3];
    requests[0].links = requests[2].links = inputs;
    requests[0].link_count = 1;
    requests[2].link_count = 2;
    assert_int_equal(kcache_compile_many(daemon->client, requests, 3, modules, NULL),
                     KCACHE_ERROR_LINK);
    assert_null(modules[0]);
    for (size_t i = 1; i < 3; i++) {
        assert_string_equal(kcache_module_kernel(modules[i], 0)->name, i == 1 ? "saxpy" : "caller");
        kcache_module_free(modules[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_kind_links_with_every_kind),
        SCRATCH_TEST(ptx_links_however_its_lines_end),
        SCRATCH_TEST(a_second_definition_is_an_error_in_every_kind),
        SCRATCH_TEST(nvccs_objects_link),
        SCRATCH_TEST(an_edit_to_one_unit_compiles_that_one),
        SCRATCH_TEST(no_kernel_is_dropped),
        SCRATCH_TEST(two_static_kernels_may_share_a_name),
        SCRATCH_TEST(an_unfit_input_is_refused_by_name),
        SCRATCH_TEST(an_input_for_another_arch_is_named_with_both_archs),
        SCRATCH_TEST(an_empty_input_is_named),
        SCRATCH_TEST(the_device_runtime_comes_in_only_when_needed),
        SCRATCH_TEST(an_unlinked_module_is_refused_before_the_driver),
        SCRATCH_TEST(dynamic_shared_memory_and_printf_are_not_undefined),
        SCRATCH_TEST(a_batch_mixes_links_and_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
