/* kcache launch, and the executors in kcache status. */
#include "tests/support/launching.h"

#define LAUNCH(...) run(WORDS(built("kcache"), "launch", __VA_ARGS__))
#define SAXPY(...) LAUNCH(case_path("saxpy.cu"), "saxpy", __VA_ARGS__)

TEST(small_results_and_the_time_are_printed) {
    gpu_daemon_start(NULL);
    const char *out = expect(
        SAXPY("--grid", "2", "--block=2", "f32=0.5", "f32:=1,2,3,-4", "f32:2x2=10", "i32=4"), 0);
    assert_contains(out, "s on the GPU\n  argument 2  f32[4]  1 2 3 -4  (unchanged)\n"
                         "  argument 3  f32[2x2]  10.5 11 11.5 8\n");
    assert_contains(expect(SAXPY("--block", "100", "f32=2", "f32:100=1", "f32:100", "i32=98"), 0),
                    "f32[100]  2 2 2 2 ... 2 2 0 0\n");
    const char *status = expect(run(WORDS(built("kcache"), "status")), 0);
    assert_contains(status, "Executors  1 of 16 running; 2 launches, 0 faults");
    assert_contains(status, "of GPU memory");
}

TEST(a_source_that_only_nvcc_compiles_runs_and_so_does_its_id) {
    if (run(WORDS("sh", "-c", "command -v nvcc"))->status != 0)
        skip();
    gpu_daemon_start(NULL);
    write_text("host.cu", text("#include <unistd.h>\n%s\nint main() {}\n", case_text("saxpy.cu")));
    const char *module = "host.cu";
    for (int i = 0; i < 2; i++) {
        const cJSON *result = parse_json(expect(LAUNCH(module, "saxpy", "--block=2", "f32=2",
                                                       "f32:=1,2", "f32:2=10", "i32=2", "--json"),
                                                0));
        const cJSON *y = cJSON_GetArrayItem(cJSON_GetObjectItem(result, "buffers"), 1);
        assert_int_equal(cJSON_GetArrayItem(cJSON_GetObjectItem(y, "values"), 1)->valueint, 14);
        assert_int_equal(occurrences(json_string(result, "log"), "with nvcc"), i == 0);
        module = json_string(result, "id");
    }
    assert_contains(expect(LAUNCH("host.cu", "saxpy", "--compiler", "nvrtc"), 1), "host header");
    if (!is_on_real_gpu())
        return;
    write_text("sum.cu", "#include <cub/cub.cuh>\n"
                         "template <int N> __global__ void sum(int *v) {\n"
                         "  using Reduce = cub::BlockReduce<int, N>;\n"
                         "  __shared__ typename Reduce::TempStorage storage;\n"
                         "  int total = Reduce(storage).Sum(v[threadIdx.x]);\n"
                         "  if (threadIdx.x == 0) v[0] = total;\n"
                         "}\n");
    assert_contains(expect(LAUNCH("sum.cu", "sum<64>", "--block=64", "i32:64=3"), 0), " 192 3 ");
    assert_contains(expect(LAUNCH("sum.cu", "sum<64>", "--block=64", "i32:64=3", "--", "-G"), 0),
                    " 192 3 ");
}

TEST(buffers_go_to_files_and_come_back) {
    gpu_daemon_start(NULL);
    write_bytes("x file.bin", span_of((float[]){1, 2, 3, 4, 5, 6}, sizeof(float[6])));
    expect(SAXPY("--block", "6", "f32=2", "f32@x file.bin", "f32:2x3=1", "i32=6", "-o", "3=y.npy"),
           0);
    assert_contains(read_bytes("y.npy").data + 10,
                    "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }");
    const cJSON *result = parse_json(expect(SAXPY("--block", "6", "f32=1", "@x file.bin", "@y.npy",
                                                  "i32=6", "--output", "3=y.bin", "--json"),
                                            0));
    assert_string_equal(json_string(result, "kernel"), "saxpy");
    assert_true(cJSON_GetObjectItem(result, "gpu_seconds")->valuedouble > 0);
    const cJSON *y = cJSON_GetArrayItem(cJSON_GetObjectItem(result, "buffers"), 1);
    assert_string_equal(json_string(y, "file"), "y.bin");
    assert_int_equal(cJSON_GetArrayItem(cJSON_GetObjectItem(y, "values"), 5)->valueint, 19);
    assert_true(span_equal(read_bytes("y.bin"),
                           span_of((float[]){4, 7, 10, 13, 16, 19}, sizeof(float[6]))));
}

TEST(an_id_a_cubin_and_a_source_with_options_all_run) {
    gpu_daemon_start(NULL);
    const char *id =
        json_string(parse_json(expect(run(WORDS(built("kcache"), "compile", case_path("args.cu"),
                                                "-o", "args.cubin", "--json")),
                                      0)),
                    "id");
    const char *span = "bytes="
                       "7400000000000000"
                       "0000000000003440"
                       "2c01000000000000";
    for (int i = 0; i < 2; i++)
        assert_contains(
            expect(LAUNCH(i ? id : "args.cubin", "mix", "f32:1", "f32=1.5", span, "i8=-4"), 0),
            "f32[1]  317.5\n");
    assert_contains(expect(LAUNCH(case_path("smem.cu"), "stage", "--shared", "80K", "--exclusive",
                                  "i32:=7,5,0,0", "--", "-DWORDS=1024"),
                           0),
                    "  12 5 0 0\n");
    assert_contains(expect(LAUNCH(case_path("launch.cu"), "shape", "--grid", "2x3", "--block",
                                  "4,2,2", "--cooperative", "u32:8"),
                           0),
                    "  2 3 1 4 2 2 0 1\n");
    assert_contains(expect(LAUNCH(case_path("talk.cu"), "say", "i32=8", "i32=2"), 0),
                    "line 8\nline 9\nsay: ");
}

TEST(a_launch_that_fails_says_why_and_writes_no_file) {
    gpu_daemon_start(NULL);
    write_text("y.bin", "as it was");
    assert_contains(expect(SAXPY("f64=2", "f32:4", "f32:4", "i32=4", "-o", "3=y.bin"), 1),
                    "argument 1 of saxpy has 8 bytes");
    assert_contains(expect(LAUNCH(case_path("launch.cu"), "hold", "i32:2", "--deadline", "0.05",
                                  "-o", "1=y.bin"),
                           1),
                    "hold ran past its deadline of 50 ms");
    assert_string_equal(read_bytes("y.bin").data, "as it was");
    assert_contains(expect(LAUNCH(case_path("talk.cu"), "insist", "i32=0"), 1),
                    "Assertion `value > 0` failed");
    const cJSON *failure =
        parse_json(expect(LAUNCH(case_path("wild_store.cu"), "stray", "--json"), 1));
    assert_string_equal(json_string(failure, "code"), "fault");
    assert_contains(json_string(failure, "error"), "stray");
    assert_contains(expect(LAUNCH(case_path("saxpy.cu"), "saxpi"), 1), "saxpy");
    assert_contains(expect(SAXPY("f32=1", "f32:4", "f32:4", "i32=1", "-o", "3=/dev/full"), 1),
                    "cannot write /dev/full");
    assert_contains(
        expect(SAXPY("f32=1", "f32:4", "f32:4", "i32=1", "-o", "2=a", "-o", "3=./a"), 2),
        "repeats");
}

TEST(a_type_that_is_not_the_signatures_gets_a_warning) {
    gpu_daemon_start(NULL);
    write_text(
        "k.cu",
        "template <class A, class B> struct Pair { A a; };\n"
        "__global__ void typed(const float *, Pair<int, int>, float, unsigned &, double *) {}");
    const struct process *wrong =
        LAUNCH("k.cu", "typed", "f64:2", "f32=1", "i32=1", "i32:1", "u8:8");
    assert_string_equal(
        wrong->err,
        "kcache: warning: argument 3 is i32, but typed takes float there; make it f32\n"
        "kcache: warning: argument 1 is f64, but typed takes float const* there; make it f32\n");
    assert_string_equal(LAUNCH("k.cu", "typed", "c64:2", "i32=1", "f32=1", "u32:1", "f64:1")->err,
                        "");
}

TEST(the_example_runs) {
    gpu_daemon_start(NULL);
    assert_contains(expect(run(WORDS(built("launch-example"))), 0), "= [12 24 36 48]");
}

TEST(wrong_words_are_refused_before_any_daemon_is_asked) {
    static const struct {
        const char *words[3], *complaint;
        int status;
    } cases[] = {
        {{"7"}, "needs a type", 2},
        {{"-7"}, "as in i32=-7", 2},
        {{"float=1"}, "\"float\" is not a type", 2},
        {{"u8=256"}, "\"256\" is not a value that u8 can hold", 2},
        {{"f32=1,2"}, "a buffer is TYPE:=A,B,C", 2},
        {{"f32:"}, "a size such as", 2},
        {{"f32:4x"}, "a size such as", 2},
        {{"f32:3=1,2"}, "2 values for 3 elements", 2},
        {{"bytes=abc"}, "two hex digits", 2},
        {{"--grid", "0"}, "one to three counts", 2},
        {{"--block", "1,1,1,1"}, "one to three counts", 2},
        {{"--shared", "1G"}, "--shared takes", 2},
        {{"--deadline", "soon"}, "--deadline takes", 2},
        {{"-o", "y.npy"}, "as in 3=y.npy", 2},
        {{"i32=1", "-o", "1=y.npy"}, "argument 1 is not a buffer", 2},
        {{"i32:1", "-o", "1=k.cu"}, "overwrite the source", 2},
        {{"f32:99999999999x99999999999"}, "passes the limit", 1},
        {{"i32:1", "-o", "1=no/y.npy"}, "cannot write no/y.npy", 1},
        {{"@missing.npy"}, "cannot read missing.npy", 1},
        {{"@text.npy"}, "not a .npy file", 1},
        {{"f32@k.cu"}, "no whole number of f32", 1},
        {{"@pair.npz"}, "unzip it", 1},
        {{"i32=1"}, "no daemon answers", 3},
    };
    write_text("k.cu", "12345");
    write_text("text.npy", "1, 2");
    write_text("pair.npz", "PK\3\4");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *const *words = cases[i].words;
        assert_contains(expect(LAUNCH("k.cu", "k", words[0], words[1], words[2]), cases[i].status),
                        cases[i].complaint);
    }
    assert_contains(expect(LAUNCH("k.cu"), 2), "the KERNEL");
    assert_contains(expect(LAUNCH("--help"), 0), "bf16");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(small_results_and_the_time_are_printed),
        SCRATCH_TEST(a_source_that_only_nvcc_compiles_runs_and_so_does_its_id),
        SCRATCH_TEST(buffers_go_to_files_and_come_back),
        SCRATCH_TEST(an_id_a_cubin_and_a_source_with_options_all_run),
        SCRATCH_TEST(a_launch_that_fails_says_why_and_writes_no_file),
        SCRATCH_TEST(a_type_that_is_not_the_signatures_gets_a_warning),
        SCRATCH_TEST(the_example_runs),
        SCRATCH_TEST(wrong_words_are_refused_before_any_daemon_is_asked),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
