/* A name is found however it is spelled, or the error says why it is not there. */
#include "tests/support/daemon.h"

static const char zoo[] =
    "namespace a { template <class T, int N> __global__ void one(T *) {}\n"
    "              __global__ void twin(const float *) {} __device__ int level; }\n"
    "namespace b { __global__ void twin(const float *) {} }\n"
    "__global__ void over(int) {} __global__ void over(float) {}\n"
    "template <class T> __global__ void __launch_bounds__(64) never(T *) {}\n"
    "__device__ __forceinline__ int helper(int x) { return x; }\n"
    "#if __CUDA_ARCH__ >= 1000 // Blackwell\n"
    "extern \"C\" __global__ void fancy() {}\n"
    "#else\n"
    "__global__ void plain() {}\n"
    "#endif\n"
    "__global__ void promised(int);\n"
    "// __global__ void remarked() {}\n"
    "#include \"more.h\"\n";

static const struct {
    const char *name, *cause;
} absent[] = {
    {"plian", "the nearest is plain; its kernels are: "},
    {"Plain", "the nearest is plain"},
    {"never", "never (k.cu:5) is a template"},
    {"in_header", "in_header (more.h:1) is a template"},
    {"helper", "helper (k.cu:6) is a __device__ function"},
    {"fancy", "is left out by \"#if __CUDA_ARCH__ >= 1000\" when compiled for sm_90"},
    {"promised(int)", "promised (k.cu:12) is declared but has no body"},
    {"promised", "promised (k.cu:12) is declared but has no body"},
    {"one", "--kernel 'a::one<float, 1>'"},
    {"::twin", "no kernel ::twin"},
    {"remarked", "no kernel remarked; its kernels are"},
    {"over", "fits 2 kernels; give one of: over("},
    {"twin", "a::twin(float const*)"},
    {"not a name!", "no kernel not a name!"},
};

static struct daemon *start_with_zoo(void) {
    write_text("k.cu", zoo);
    write_text("more.h", "template <int N> __global__ void in_header() {}\n");
    return daemon_start("a", NULL);
}

TEST(a_kernel_is_found_by_any_of_its_names) {
    const char *const *pairs = WORDS(
        "a::one<float, 3>", "a::one<float, 3>(float*)", "one<float,3>", "a::one<float, 3>(float*)",
        "one", "a::one<float, 3>(float*)", "_ZN1a3oneIfLi3EEEvPT_", "a::one<float, 3>(float*)",
        "::plain", "plain()", "&plain", "plain()", "void plain()", "plain()", "_Z4overf",
        "over(float)", "over(int)", "over(int)", "b::twin", "b::twin(float const*)",
        "a::twin(const float *)", "a::twin(float const*)");
    struct daemon *daemon = start_with_zoo();
    const kcache_module *module =
        must_compile(daemon->client, naming(request_for(zoo, NULL), WORDS(pairs[0])));
    for (; *pairs; pairs += 2) {
        const kcache_kernel *kernel = NULL;
        assert_ok(kcache_module_find_kernel(module, pairs[0], &kernel));
        assert_string_equal(kernel->signature, pairs[1]);
        const kcache_module *asked = must_compile(
            daemon->client, naming(request_for(zoo, NULL), WORDS("a::one<float, 3>", pairs[0])));
        assert_string_equal(kcache_module_lowered_name(asked, pairs[0]), kernel->symbol);
    }
}

TEST(a_mangled_name_instantiates_and_a_variable_may_be_named) {
    const kcache_module *module =
        must_compile(start_with_zoo()->client,
                     naming(request_for(zoo, NULL), WORDS("_ZN1a3oneIiLi2EEEvPT_", "a::level")));
    const kcache_kernel *kernel = NULL;
    assert_ok(kcache_module_find_kernel(module, "a::one<int, 2>", &kernel));
    assert_string_equal(kcache_module_lowered_name(module, "a::level"), "_ZN1a5levelE");
    assert_int_equal(kcache_module_find_kernel(module, "level", &kernel), KCACHE_ERROR_NOT_FOUND);
    assert_contains(kcache_last_error()->message, "that is a global variable");
}

TEST(parameter_types_choose_among_templates_and_may_be_aliases) {
    const char *source = "template <class T> __global__ void o(T *) {}\n"
                         "template <class T> __global__ void o(T *, int) {}\n"
                         "__global__ void v(unsigned *, size_t) {} __global__ void v(int) {}\n"
                         "extern \"C\" __global__ void c(float *) {}\n";
    const char *const *pairs =
        WORDS("o<float>(float *, int)", "_Z1oIfEvPT_i", "_Z1oIcEvPT_", "_Z1oIcEvPT_",
              "v(unsigned *, size_t)", "_Z1vPjm", "c(float *)", "c");
    struct daemon *daemon = daemon_start("a", NULL);
    for (; *pairs; pairs += 2) {
        const kcache_kernel *kernel = NULL;
        assert_ok(kcache_module_find_kernel(
            must_compile(daemon->client, naming(request_for(source, NULL), WORDS(pairs[0]))),
            pairs[0], &kernel));
        assert_string_equal(kernel->symbol, pairs[1]);
    }
}

TEST(an_any_name_is_followed_into_options_and_headers) {
    daemon_start("a", NULL);
    write_text("k.cu", "#ifndef gen_1\n#error lost\n#endif\n__global__ void k() {}");
    expect(COMPILE("k.cu", "--any-name", "gen_1", "--", "-Dgen_1"), 0);
    write_text("k.cu", "#include \"k.h\"");
    write_text("k.h", "__global__ void gen_1() {}");
    assert_contains(expect(COMPILE("k.cu", "--any-name", "gen_1", "--kernel", "gen_1"), 0),
                    "kernel  gen_1()\n");
}

/* Long lists are searched through an index, and short ones are read from their start. */
TEST(names_mean_the_same_among_hundreds_of_others) {
    enum { OTHERS = 150 };
    SCOPED_BUFFER(source);
    struct daemon *daemon = start_with_zoo();
    const char *wanted[3 * OTHERS + 2] = {"a::one<float, 3>"};
    buffer_printf(&source, "%stemplate <int N> __global__ void zzzzzz() {}\n", zoo);
    for (int i = 0; i < OTHERS; i++) {
        buffer_printf(&source,
                      "namespace z { __global__ void zzz%d() {} __device__ int zzzv%d; }\n", i, i);
        wanted[3 * i + 1] = text("zzzzzz<%d>", i);
        wanted[3 * i + 2] = text("zzz%d", i); /* which NVRTC refuses, without its namespace */
        wanted[3 * i + 3] = text("&z::zzzv%d", i);
    }
    const kcache_module *few =
        must_compile(daemon->client, naming(request_for(zoo, NULL), WORDS(wanted[0])));
    const kcache_module *many =
        must_compile(daemon->client, naming(request_for(buffer_text(&source), NULL), wanted));
    for (const char *const *name =
             WORDS("one", "one<float,3>", "a::one<float, 3>(float*)", "_Z5plainv", "::plain",
                   "void plain( )", "over", "over(float)", "twin", "::twin", "b::twin",
                   "b::twin(const float *__restrict__)", "a::twin(float *)", "level", "plian");
         *name; name++) {
        const kcache_kernel *expected = NULL, *found = NULL;
        kcache_code code = kcache_module_find_kernel(few, *name, &expected);
        assert_int_equal(kcache_module_find_kernel(many, *name, &found), code);
        assert_string_equal(found ? found->symbol : "", expected ? expected->symbol : "");
    }
    for (int i = 0; i < OTHERS; i++) {
        assert_string_equal(kcache_module_lowered_name(many, wanted[3 * i + 1]),
                            text("_Z6zzzzzzILi%dEEvv", i));
        assert_contains(kcache_module_lowered_name(many, wanted[3 * i + 2]), text("zzz%dEv", i));
        assert_contains(kcache_module_lowered_name(many, wanted[3 * i + 3]), text("zzzv%dE", i));
    }
    assert_true(kcache_module_global(many, OTHERS, NULL, NULL) &&
                !kcache_module_global(many, OTHERS + 1, NULL, NULL));
}

TEST(an_absent_name_has_its_cause_at_compile_time) {
    struct daemon *daemon = start_with_zoo();
    for (size_t i = 0; i < COUNT_OF(absent); i++) {
        kcache_request request = naming(request_for(zoo, NULL), WORDS("plain", absent[i].name));
        assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_NOT_FOUND)->message,
                        absent[i].cause);
        assert_contains(expect(COMPILE("k.cu", "--kernel", "plain", "--kernel", absent[i].name), 1),
                        absent[i].cause);
    }
    assert_contains(expect(COMPILE("k.cu", "--kernel", "never<Unknown>"), 1),
                    "cannot be instantiated: identifier \"Unknown\" is undefined");
    assert_int_equal(status_count(daemon, "hits"), COUNT_OF(absent));
    assert_int_equal(status_count(daemon, "error_hits"), COUNT_OF(absent));
}

TEST(an_absent_name_has_its_cause_at_look_up_after_a_restart) {
    struct daemon *daemon = start_with_zoo();
    must_compile(daemon->client, request_for(zoo, NULL));
    daemon_stop(daemon);
    const kcache_module *module =
        must_compile(daemon_start("a", NULL)->client, request_for(zoo, NULL));
    assert_origin(module, "disk");
    for (size_t i = 0; i < COUNT_OF(absent); i++) {
        const kcache_kernel *kernel = NULL;
        assert_int_equal(kcache_module_find_kernel(module, absent[i].name, &kernel),
                         KCACHE_ERROR_NOT_FOUND);
        assert_contains(kcache_last_error()->message, absent[i].cause);
    }
}

TEST(a_wrong_name_is_offered_the_right_one) {
    daemon_start("a", NULL);
    assert_contains(
        expect(COMPILE(case_path("wrong_name.cu"), "--kernel", "integrate_float_reset"), 1),
        "the nearest is integrate_half_reset; its kernels are: integrate_half_reset");
}

TEST(a_module_without_kernels_warns_every_time) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < 2; i++)
        assert_contains(COMPILE(case_path("only_template.cu"))->err, "--kernel 'wipe<float>'");
    const kcache_module *module = must_compile(daemon->client, request_for("", NULL));
    assert_contains(kcache_module_log(module, NULL), "no kernel: the source defines no __global__");
    assert_string_equal(COMPILE(case_path("only_template.cu"), "--kernel", "wipe<int>")->err, "");
}

static kcache_request generated(const char *const *names, const char *format) {
    kcache_request request = request_for(text("// made for %1$s\n__device__ int %2$s;\n"
                                              "template <int N> __global__ void %1$s(int *p) {\n"
                                              "    int spare; *p = N + %2$s; printf(\"%3$s\"); }\n",
                                              names[0], names[1], format),
                                         NULL);
    request.name = text("%s.cu", names[0]);
    request.any_names = names;
    request.any_name_count = 2;
    return request;
}

TEST(requests_that_differ_in_any_names_share_an_entry) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *const *const spellings[] = {WORDS("kern_8f3a", "g1"), WORDS("z", "counter_77")};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *name = spellings[i][0], *instance = text("%s<2>", name);
        const kcache_module *module =
            must_compile(daemon->client, naming(generated(spellings[i], "hi"), WORDS(instance)));
        const kcache_kernel *kernel = NULL;
        assert_origin(module, i == 0 ? "compiled" : "memory");
        assert_ok(kcache_module_find_kernel(module, text("_Z%zu%sILi2EEvPi", strlen(name), name),
                                            &kernel));
        assert_string_equal(kernel->name, instance);
        assert_string_equal(kcache_module_lowered_name(module, instance), kernel->symbol);
        assert_true(span_contains(output_of(module, KCACHE_OUTPUT_CUBIN), kernel->symbol));
        assert_string_equal(kcache_module_global(module, 0, NULL, NULL), spellings[i][1]);
        assert_contains(kcache_module_log(module, NULL), text("%s.cu(4): warning", name));
        assert_lacks(kcache_module_log(module, NULL), "kcache_any");
    }
}

TEST(an_any_name_in_a_string_is_kept) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *name = WORDS("first", "second"); *name; name++) {
        kcache_request request =
            naming(generated(WORDS(*name, "g"), *name), WORDS(text("%s<1>", *name)));
        assert_true(span_contains(
            output_of(must_compile(daemon->client, request), KCACHE_OUTPUT_CUBIN), *name));
    }
}

TEST(the_cli_takes_any_names) {
    daemon_start("a", NULL);
    for (int i = 0; i < 2; i++) {
        const char *name = text("gen_%d", i);
        write_text("k.cu", text("extern \"C\" __global__ void %s() {}", name));
        const cJSON *result =
            parse_json(expect(COMPILE("k.cu", "--any-name", name, "--kernel", name, "--json"), 0));
        assert_string_equal(json_string(result, "origin"), i == 0 ? "compiled" : "memory");
        assert_string_equal(json_string(cJSON_GetObjectItem(result, "kernels")->child, "name"),
                            name);
    }
    assert_contains(expect(COMPILE("k.cu", "--any-name", "gen_1", "--kernel", "gen_2"), 1),
                    "kernels are: gen_1");
    assert_contains(expect(COMPILE("k.cu", "--any-name", "a b"), 1), "one identifier");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_kernel_is_found_by_any_of_its_names),
        SCRATCH_TEST(a_mangled_name_instantiates_and_a_variable_may_be_named),
        SCRATCH_TEST(parameter_types_choose_among_templates_and_may_be_aliases),
        SCRATCH_TEST(an_any_name_is_followed_into_options_and_headers),
        SCRATCH_TEST(names_mean_the_same_among_hundreds_of_others),
        SCRATCH_TEST(an_absent_name_has_its_cause_at_compile_time),
        SCRATCH_TEST(an_absent_name_has_its_cause_at_look_up_after_a_restart),
        SCRATCH_TEST(a_wrong_name_is_offered_the_right_one),
        SCRATCH_TEST(a_module_without_kernels_warns_every_time),
        SCRATCH_TEST(requests_that_differ_in_any_names_share_an_entry),
        SCRATCH_TEST(an_any_name_in_a_string_is_kept),
        SCRATCH_TEST(the_cli_takes_any_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
