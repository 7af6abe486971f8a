/* --compiler auto|nvrtc|nvcc on the command line. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/options/nvcc.h"
#include "tests/support/manage.h"

#define COMPILE_JSON(...) parse_json(expect(COMPILE("--json", __VA_ARGS__), 0))

/* Has kcache take a script for nvcc. */
static void use_nvcc_script(const char *commands) {
    write_text("bin/nvcc", text("#!/bin/sh\n%s\n", commands));
    chmod("bin/nvcc", 0755);
    setenv("KCACHE_NVCC", scratch_path("bin/nvcc"), 1);
}

TEST(host_code_goes_to_nvcc_and_gives_nvccs_bytes_and_then_a_hit) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("a b/k.cu", text("#include \"gain.h\"\n%s", case_text("host_main.cu")));
    write_text("a b/gain.h", "__device__ int gain = GAIN;\n");
    const cJSON *first = COMPILE_JSON("a b/k.cu", "-o", "k.cubin", "--explain", "--", "-DGAIN=3");
    assert_string_equal(json_string(first, "compiler"), "nvcc");
    assert_string_equal(json_string(first, "origin"), "compiled");
    assert_contains(json_string(first, "log"), "note: compiled a b/k.cu with nvcc, since");
    assert_contains(json_string(first, "explanation"), "no stored run of nvcc");
    assert_true(json_number(first, "ptx_bytes") > 0);
    expect(nvcc(WORDS("-cubin", "-arch=sm_90", "-DGAIN=3"), WORDS("a b/k.cu", "-o", "n.cubin")), 0);
    assert_true(span_equal(read_bytes("k.cubin"), read_bytes("n.cubin")));

    long compiles = status_count(daemon, "compiles");
    const cJSON *second = COMPILE_JSON("a b/k.cu", "--", "-DGAIN=3");
    assert_string_equal(json_string(second, "origin"), "memory");
    assert_string_equal(json_string(second, "id"), json_string(first, "id"));
    assert_int_equal(status_count(daemon, "compiles"), compiles);
    const char *shown = expect(KCACHE("inspect", json_string(first, "id"), "--all"), 0);
    assert_contains(shown, "kernel fill(int*)\n  symbol      _Z4fillPi\n  parameters  8 B at 0");
    assert_contains(shown, "  gain, 4 B\n");
    assert_contains(shown, "  -DGAIN=3\n");
    assert_contains(shown, "  a b/gain.h\n");

    write_text("a b/gain.h", "__device__ int gain = GAIN + 1;\n");
    const cJSON *edited = COMPILE_JSON("a b/k.cu", "--", "-DGAIN=3");
    assert_string_equal(json_string(edited, "origin"), "compiled");
    assert_string_not_equal(json_string(edited, "id"), json_string(first, "id"));
}

#define KERNEL "__global__ void k(int *p) { *p = 1; }\n"

TEST(a_launcher_function_stays_host_code) {
    need_nvcc();
    daemon_start("a", NULL);
    write_text("k.cu", KERNEL "void run(int *p, cudaStream_t s) { k<<<1, 1, 0, s>>>(p); }\n");
    const cJSON *result = COMPILE_JSON("k.cu", "-o", "k.cubin");
    assert_string_equal(json_string(result, "compiler"), "nvcc");
    assert_lacks(json_string(result, "log"), "-default-device");
    assert_false(span_contains(read_bytes("k.cubin"), "cudaCDP"));
    result = KCACHE_JSON("compile", "k.cu", "--arch", "compute_90");
    assert_string_equal(json_string(result, "compiler"), "nvcc");
    assert_contains(json_string(COMPILE_JSON("k.cu", "--compiler=nvrtc"), "log"),
                    "linked the device runtime");
}

TEST(nvrtcs_code_stays_where_nvcc_cannot_replace_it) {
    daemon_start("a", NULL);
    use_nvcc_script("touch started; echo 'k.cu(1): error: nvcc was here'; exit 1");
    assert_string_equal(json_string(COMPILE_JSON(case_path("nested_launch.cu")), "compiler"),
                        "nvrtc");
    assert_int_not_equal(access("started", F_OK), 0);
    write_text("k.cu", KERNEL "void run(int *p) { k<<<1, 1>>>(p); }\n");
    const cJSON *kept = COMPILE_JSON("k.cu");
    assert_contains(json_string(kept, "log"), "nvcc was here");
    setenv("KCACHE_NVCC", "absent", 1);
    assert_string_equal(json_string(COMPILE_JSON("k.cu"), "id"), json_string(kept, "id"));

    need_nvcc();
    unsetenv("KCACHE_NVCC");
    write_text("caller.cu", "__device__ void run(int *);\n__global__ void c(int *p) { run(p); }\n");
    assert_string_equal(json_string(COMPILE_JSON("caller.cu", "--link", "k.cu"), "compiler"),
                        "nvrtc");
}

TEST(what_warm_gives_to_nvcc_hits_after_an_import_elsewhere) {
    need_nvcc();
    daemon_start("a", NULL);
    const char *library_user = case_path("cublas_include.cu");
    const cJSON *list = cJSON_GetObjectItem(
        KCACHE_JSON("warm", library_user, case_path("saxpy.cu"), "--arch", "sm_90"), "list");
    assert_string_equal(json_string(list->child, "compiler"), "nvcc");
    assert_string_equal(json_string(list->child->next, "compiler"), "nvrtc");
    const char *ptx_user = case_path("exception.cu");
    expect(KCACHE("warm", ptx_user, "--arch", "compute_80"), 0);
    for (const cJSON *entry = cJSON_GetObjectItem(KCACHE_JSON("list"), "list")->child; entry;
         entry = entry->next)
        assert_contains(json_string(entry, "arch"), "_");
    expect(KCACHE("export", "all.kcb", "--arch", "sm_90", "--arch", "compute_80"), 0);
    assert_contains(KCACHE("warm", library_user, "--arch", "sm_90", "--compiler", "nvrtc")->err,
                    "is a host header");

    struct daemon *other = daemon_start("b", WORDS("--cache-dir", "other"));
    setenv("KCACHE_SOCKET", other->socket, 1);
    assert_int_equal(json_number(KCACHE_JSON("import", "all.kcb"), "foreign"), 0);
    const cJSON *hit = COMPILE_JSON(library_user);
    assert_string_equal(json_string(hit, "origin"), "disk");
    assert_string_equal(json_string(hit, "id"), json_string(list->child, "id"));
    hit = KCACHE_JSON("compile", ptx_user, "--arch", "compute_80");
    assert_string_equal(json_string(hit, "origin"), "disk");
    assert_int_equal(status_count(other, "compiles"), 2); /* NVRTC's errors, which no bundle has */
}

TEST(an_ordinary_error_is_nvrtcs_alone) {
    daemon_start("a", NULL);
    use_nvcc_script("touch started");
    write_text("typo.cu", "__global__ void k(int *p) { *p = treadIdx.x; }\n");
    write_text("lost.cu", "#include \"lost.h\"\n");
    const char *complaint = expect(COMPILE("typo.cu"), 1);
    assert_int_equal(occurrences(complaint, "1 error detected"), 1);
    assert_lacks(complaint, "nvcc");
    write_text("typo.cu", "__global__ void k(flaot *p) {}\nint helper() { return 1; }\n");
    assert_contains(expect(COMPILE("typo.cu"), 1), "\"flaot\" is undefined");
    write_text("typo.cu", "int helper() { return 1; } // {\n__global__ void k(int *p) {\n"
                          "  if (p) { *p = treadIdx.x; }\n}\n");
    assert_contains(expect(COMPILE("typo.cu"), 1), "\"treadIdx\" is undefined");
    write_text("typo.cu", "oops");
    expect(COMPILE("typo.cu"), 1);
    assert_contains(expect(COMPILE("lost.cu"), 1), "add its folder with -I");
    assert_contains(expect(COMPILE(case_path("saxpy.cu"), "--kernel", "saxby"), 1), "saxpy");
    assert_contains(expect(COMPILE(case_path("host_main.cu"), "--compiler", "nvrtc"), 1),
                    "--compiler auto");
    expect(COMPILE(case_path("host_main.cu"), "--raw"), 1);
    assert_contains(expect(COMPILE("typo.cu", "--compiler", "gcc"), 2), "auto, nvrtc or nvcc");
    assert_contains(expect(COMPILE("typo.cu", "--compiler", "nvcc", "--raw"), 2), "for NVRTC");
    assert_int_not_equal(access("started", F_OK), 0);
}

TEST(each_kind_of_host_code_is_given_to_nvcc) {
    static const char *const sources[] = {
        "#include <vector>\n",
        "__host__ int f() { return 1; }\n",
        "extern \"C\" void run(float *p) { cudaMalloc(&p, 4); cudaGetLastError(); }\n",
        "void run() { cudaDeviceSynchronize(); }\n",
        "int f();\nint start = f();\n",
        "#include <chrono>\nauto now() { return std::chrono::steady_clock::now(); }\n",
        "void run() { throw 1; }\n",
        "#include <time.h>\nvoid now(timespec *t) {\n  clock_gettime(CLOCK_MONOTONIC, t);\n}\n",
        "struct s {\n__device__ void f() { '}'; }\nint g() {\nreturn getpid(); } };",
        "#include \"timer.h\"\n",
        "#include <x86intrin.h>\n",
        "__global__ void k(int *p) { typeof(*p) copy = *p; }\n",
        "__global__ void k(int *p) { *p = sqrt(*p); }\n",
    };
    daemon_start("a", NULL);
    use_nvcc_script("echo 'k.cu(1): error: nvcc was here'; exit 1");
    write_text("timer.h", "inline int ticks() { return sysconf(2); }\n");
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        write_text("k.cu", sources[i]);
        assert_contains(expect(COMPILE("k.cu"), 1), "nvcc was here");
    }
}

TEST(where_both_fail_the_error_that_helps_is_shown) {
    need_nvcc();
    daemon_start("a", NULL);
    const cJSON *error = parse_json(expect(COMPILE(case_path("device_blas.cu"), "--json"), 1));
    const cJSON *nvrtc =
        parse_json(expect(COMPILE(case_path("device_blas.cu"), "--json", "--compiler=nvrtc"), 1));
    assert_string_equal(json_string(error, "error"), json_string(nvrtc, "error"));
    assert_contains(json_string(error, "error"), "cuBLASDx or CUTLASS");

    write_text("both.cu", "#include <unistd.h>\n__global__ void k(int *p) { *p = treadIdx.x; }\n");
    error = parse_json(expect(COMPILE("both.cu", "--json"), 1));
    assert_string_equal(json_string(error, "error"),
                        "both.cu(2): error: identifier \"treadIdx\" is undefined");
    assert_lacks(json_string(error, "log"), "unistd.h");

    write_text("lost.cu", "#include <lost/lost.h>\n");
    assert_string_equal(expect(COMPILE("lost.cu"), 1),
                        expect(COMPILE("lost.cu", "--compiler=nvrtc"), 1));
}

TEST(without_nvcc_or_its_host_compiler_the_explanation_names_the_cure) {
    daemon_start("a", NULL);
    const char *source = case_path("exception.cu");
    setenv("KCACHE_NVCC", "absent", 1);
    const char *complaint = expect(COMPILE(source), 1);
    assert_contains(complaint, "<exception> is a host header");
    assert_contains(complaint, "no nvcc was found at absent");
    use_nvcc_script("kill -KILL $$");
    assert_contains(expect(COMPILE(source), 1), "neither code nor an error");
    need_nvcc();
    unsetenv("KCACHE_NVCC");
    complaint = expect(COMPILE(source, "--", "-ccbin", scratch_path("absent-g++")), 1);
    assert_contains(complaint, "<exception> is a host header");
    assert_contains(complaint, "install a g++");
}

TEST(no_shell_expands_an_option_or_a_name) {
    need_nvcc();
    daemon_start("a", NULL);
    const char *name = "$(touch ran)`touch ran`\".cu";
    write_text(name, "#warning here\n__global__ void k() {}\n");
    const cJSON *result = COMPILE_JSON(name, "--compiler", "nvcc");
    assert_contains(json_string(result, "log"), text("%s:1:", name));
    assert_contains(expect(COMPILE(name, "--compiler", "nvcc", "--", "-DX=$(touch ran)"), 1),
                    "let a shell expand");
    assert_contains(expect(COMPILE(name, "--compiler", "nvcc", "--", "--keep"), 1),
                    "remove the option --keep");
    write_text("$(touch ran)/k.cu", "");
    assert_contains(expect(COMPILE("$(touch ran)/k.cu", "--compiler", "nvcc"), 1), "rename it");
    assert_int_not_equal(access("ran", F_OK), 0);
}

TEST(an_option_that_a_shell_would_interpret_is_refused) {
    static const char *const options[][2] = {
        {"-Xcompiler=-Wall;touch ran;gcc", "-O3"},
        {"-Xptxas=-v;touch ran;ptxas", "-O3"},
        {"-Xcompiler", "-DLIM=a>ran"},
        {"-Xcompiler", "-DN=(1<<4)"},
        {"-Xcompiler=\"-Wall", "-O3"},
        {"-DS=\\\\\";touch ran;\"", "-O3"},
        {"-D", "S=\"a\\n\""},
        {"-ccbin", "/usr/bin/g++;touch ran"},
        {"-e", "k|touch ran"},
        {"-include", "a\"b;touch ran;\""},
        {"--options-file", "options"},
    };
    daemon_start("a", NULL);
    use_nvcc_script("touch ran");
    write_text("k.cu", "#include <vector>\n");
    write_text("options", "-Xptxas=-v&ran\n");
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_contains(
            expect(COMPILE("k.cu", "--compiler=nvcc", "--", options[i][0], options[i][1]), 1),
            "let a shell");
    assert_contains(expect(COMPILE("k.cu", "--", "-Xcompiler", "-DN=(1<<4)"), 1), "with -D or -I");
    assert_int_not_equal(access("ran", F_OK), 0);
}

TEST(macros_and_paths_reach_the_compiler_as_text) {
    need_nvcc();
    daemon_start("a", NULL);
    const char *folder = "$(touch ran)";
    write_text(text("%s/a;b (1)/h.h", folder), "");
    write_text(text("%s/k.cu", folder),
               "#include <h.h>\nstatic_assert(N == 16 && C == '>' && sizeof S == 5);\n");
    write_text("k;touch ran;.cu", "template <class T> __global__ void k() {}\n");
    /* -e lacks its value, and must not get the macro or the file's name for that. */
    COMPILE("k;touch ran;.cu", "--compiler=nvcc", "--kernel=k<int>", "--", "-e", "-DA=;touch ran;");
    assert_int_not_equal(access("ran", F_OK), 0);

    setenv("TMPDIR", scratch_path(folder), 1);
    assert_int_equal(chdir(folder), 0);
    expect(COMPILE("k.cu", "--compiler=nvcc", "--", "-DN=(1<<4)", "-D", "C='>'", "-DS=\"a;&b\"",
                   "-I", "a;b (1)", "-Xcompiler=\"-O2\",-Wall -g"),
           0);
    assert_int_not_equal(access("ran", F_OK), 0);
}

TEST(equal_compiles_at_once_run_nvcc_once) {
    need_nvcc();
    daemon_start("a", NULL);
    struct process *ranks[3];
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        ranks[i] = process_start(WORDS(built("kcache"), "compile", case_path("only_template.cu"),
                                       "--arch=sm_90", "--compiler=nvcc", "--kernel=wipe<int>",
                                       "--json", "--", "-G"));
    size_t compiled = 0;
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        compiled += strcmp(json_string(finish_compile(ranks[i]), "origin"), "compiled") == 0;
    assert_int_equal(compiled, 1);
}

TEST(a_link_takes_sources_of_both_compilers) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("call.cu", text("#include <unistd.h>\n%s", case_text("extern_call.cu")));
    const cJSON *first = COMPILE_JSON("call.cu", "--link", case_path("extern_def.cu"));
    assert_int_equal(occurrences(json_string(first, "log"), "with nvcc"), 1);
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(first, "kernels")), 1);
    long compiles = status_count(daemon, "compiles");
    const cJSON *second = COMPILE_JSON("call.cu", "--link", case_path("extern_def.cu"));
    assert_string_equal(json_string(second, "origin"), "memory");
    assert_int_equal(status_count(daemon, "compiles"), compiles);
    assert_contains(expect(COMPILE("call.cu", "--", "-dlink"), 1), "elsewhere(int) is undefined");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(host_code_goes_to_nvcc_and_gives_nvccs_bytes_and_then_a_hit),
        SCRATCH_TEST(a_launcher_function_stays_host_code),
        SCRATCH_TEST(nvrtcs_code_stays_where_nvcc_cannot_replace_it),
        SCRATCH_TEST(what_warm_gives_to_nvcc_hits_after_an_import_elsewhere),
        SCRATCH_TEST(an_ordinary_error_is_nvrtcs_alone),
        SCRATCH_TEST(each_kind_of_host_code_is_given_to_nvcc),
        SCRATCH_TEST(where_both_fail_the_error_that_helps_is_shown),
        SCRATCH_TEST(without_nvcc_or_its_host_compiler_the_explanation_names_the_cure),
        SCRATCH_TEST(no_shell_expands_an_option_or_a_name),
        SCRATCH_TEST(an_option_that_a_shell_would_interpret_is_refused),
        SCRATCH_TEST(macros_and_paths_reach_the_compiler_as_text),
        SCRATCH_TEST(equal_compiles_at_once_run_nvcc_once),
        SCRATCH_TEST(a_link_takes_sources_of_both_compilers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
