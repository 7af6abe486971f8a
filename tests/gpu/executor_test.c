/* Kernels that only a real GPU can run, inside the executor's sandbox. */
#include <stdlib.h>

#include "tests/support/launching.h"

static int compare_ints(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

TEST(cub_sort_sorts_and_is_loaded_once_for_all_clients) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "cub_sort.cu");
    kcache_launch_options options = sized(1, 128);
    uint64_t seed = 6;
    for (int client = 0; client < 3; client++) {
        int keys[512], sorted[512];

        for (size_t i = 0; i < COUNT_OF(keys); i++)
            keys[i] = (int)random_below(&seed, 2000000) - 1000000;
        struct rig *rig = rig_open(daemon->client, 0);
        uint64_t data = buffer_with(rig, keys, sizeof keys);
        assert_ok(
            kcache_queue_launch(rig->queue, module, "s", &options, ARG_LIST(KCACHE_ARG(data))));
        assert_ok(kcache_queue_download(rig->queue, sorted, data, sizeof sorted));
        qsort(keys, COUNT_OF(keys), sizeof *keys, compare_ints);
        assert_memory_equal(sorted, keys, sizeof keys);
    }
    assert_int_equal(executor_figure(daemon, 0, "module_loads"), 1);
}

static uint32_t run_on_word(const struct rig *rig, const kcache_module *module, const char *kernel,
                            kcache_launch_options options) {
    uint64_t data = buffer_of_words(rig, 8, 3);
    assert_ok(
        kcache_queue_launch(rig->queue, module, kernel, &options, ARG_LIST(KCACHE_ARG(data))));
    return word_at(rig, data);
}

TEST(a_nested_launch_runs) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "nested_launch.cu");
    assert_int_equal(run_on_word(rig_open(daemon->client, 0), module, "root", one_thread), 7);
}

TEST(long_runs_work_with_fixed_clusters_and_nested_launches) {
    static const char source[] = "__global__ void __cluster_dims__(2) pair(unsigned *p) {\n"
                                 "  unsigned blocks;\n"
                                 "  asm(\"mov.u32 %0, %%cluster_nctarank;\" : \"=r\"(blocks));\n"
                                 "  atomicAdd(p, blocks);\n"
                                 "}\n";
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *nested = module_of_case(daemon, "nested_launch.cu");
    if (strtol(kcache_module_arch(nested) + 3, NULL, 10) < 90)
        skip();
    const kcache_module *clustered = module_of(daemon, source, NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    kcache_launch_options options = sized(4, 1);
    uint64_t sum = buffer_of_words(rig, 1, 0), sevens = buffer_of_words(rig, 500 * 8, 0);
    for (int i = 0; i < 500; i++)
        assert_ok(kcache_queue_launch(rig->queue, clustered, "pair", &options,
                                      ARG_LIST(KCACHE_ARG(sum))));
    for (uint64_t i = 0; i < 500; i++)
        assert_ok(kcache_queue_launch(rig->queue, nested, "root", &one_thread,
                                      ARG_LIST(VALUE(uint64_t, sevens + i * 32))));
    assert_int_equal(word_at(rig, sum), 500 * 4 * 2);
    for (uint64_t i = 0; i < 500; i++)
        assert_int_equal(word_at(rig, sevens + i * 32), 7);
}

TEST(ptx_is_compiled_by_the_driver) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    kcache_request request =
        request_for("namespace n { __global__ void twice(int *p) { *p *= 2; } }", NULL);
    request.arch = "compute_75";
    assert_int_equal(run_on_word(rig_open(daemon->client, 0), must_compile(daemon->client, request),
                                 "twice", one_thread),
                     6);
}

TEST(cutlass_greets_its_client) {
    const char *cutlass = getenv("KCACHE_TEST_CUTLASS");
    if (!cutlass)
        skip();
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module =
        module_of(daemon, case_text("cutlass_entry.cu"),
                  WORDS(text("-I\"%s\"", cutlass), "--std=c++20", "--restrict", "--dopt=on"));
    assert_ok(kcache_queue_launch(rig->queue, module, "greet", &one_thread, NULL, 0));
    assert_ok(kcache_queue_sync(rig->queue, 0));
    assert_string_equal(printed(rig), "hello\n");
}

TEST(a_cooperative_grid_synchronizes) {
    static const char source[] = "#include <cooperative_groups.h>\n"
                                 "__global__ void twice(int *p) {\n"
                                 "  atomicAdd(p + 1, 1);\n"
                                 "  cooperative_groups::this_grid().sync();\n"
                                 "  if (blockIdx.x + threadIdx.x == 0) *p = p[1] * 2;\n"
                                 "}\n";
    struct daemon *daemon = gpu_daemon_start(NULL);
    kcache_launch_options options = sized(16, 64);
    options.flags = KCACHE_LAUNCH_COOPERATIVE;
    assert_int_equal(
        run_on_word(rig_open(daemon->client, 0), module_of(daemon, source, NULL), "twice", options),
        (3 + 16 * 64) * 2);
}

TEST(the_largest_arguments_pass_and_registers_bound_the_block) {
    static const char source[] =
        "struct Big { int words[8189]; };\n"
        "__global__ void last(int *p, const __grid_constant__ Big big) { *p = big.words[8188]; }\n"
        "__global__ void greedy(float *p) {\n"
        "  float kept[120];\n"
        "  _Pragma(\"unroll\") for (int i = 0; i < 120; i++) kept[i] = ((volatile float *)p)[i];\n"
        "  _Pragma(\"unroll\") for (int i = 0; i < 120; i++) ((volatile float *)p)[i] = kept[119 - "
        "i];\n"
        "}\n";
    static int big[8189] = {[8188] = 99};
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of(daemon, source, NULL);
    uint64_t out = buffer_of_words(rig, 120, 0);
    kcache_launch_options options = sized(1, 1024);
    assert_ok(kcache_queue_launch(rig->queue, module, "last", &one_thread,
                                  ARG_LIST(KCACHE_ARG(out), KCACHE_ARG(big))));
    assert_int_equal(word_at(rig, out), 99);
    assert_fails(
        kcache_queue_launch(rig->queue, module, "greedy", &options, ARG_LIST(KCACHE_ARG(out))),
        KCACHE_ERROR_INVALID, "its use of registers allows");
}

TEST(first_launches_with_a_heap_or_a_large_stack_do_not_wait_for_a_long_kernel) {
    static const char *const sources[] = {
        "__global__ void twice(int *p) { volatile int *own = (int *)malloc(4); *own = *p; *p += "
        "*own; free((int *)own); }",
        "__global__ void twice(int *p) { volatile int own[1000]; for (int i = 0; i < 1000; i++) "
        "own[i] = *p; *p += own[p[1]]; }",
        "__global__ void twice(int *p) { assert(*p == 3); *p *= 2; }",
    };
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *slow = rig_open(daemon->client, 0),
               *quick = rig_open(client_for(daemon->socket, 5000), 0);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_ok(kcache_gpu_load(quick->gpu, module_of(daemon, sources[i], NULL)));
    struct held held = hold_start(slow, module_of_case(daemon, "launch.cu"));
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        assert_int_equal(
            run_on_word(quick, module_of(daemon, sources[i], NULL), "twice", one_thread), 6);
    hold_release(held);
}

/* The table of PTX for an earlier arch has other offsets than this GPU's driver uses. */
TEST(an_aligned_parameter_arrives_from_ptx_of_any_arch) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const char *source = case_text("aligned_parameter.cu");
    const char *own = kcache_module_arch(module_of(daemon, source, NULL));
    for (const char *const *arch = WORDS("compute_75", text("compute_%s", own + 3), own); *arch;
         arch++) {
        const kcache_module *module = module_of(daemon, source, WORDS(text("-arch=%s", *arch)));
        const kcache_param *params = kcache_module_kernel(module, 0)->params;
        uint64_t map[16] = {1, 2}, out = buffer_of_words(rig, 1, 0);
        char packed[256] = {0};
        float result = 0;
        for (int i = 0; i < 40; i++) /* enough for a graph */
            assert_ok(kcache_queue_launch(rig->queue, module, "k", &one_thread,
                                          ARG_LIST(KCACHE_ARG(map), KCACHE_ARG(out))));
        assert_ok(kcache_queue_download(rig->queue, &result, out, sizeof result));
        assert_true(result == 2);
        map[1] = 3;
        memcpy(packed + params[0].offset, map, sizeof map);
        memcpy(packed + params[1].offset, &out, sizeof out);
        assert_ok(kcache_queue_launch_packed(rig->queue, module, "k", &one_thread, packed,
                                             params[1].offset + sizeof out));
        assert_ok(kcache_queue_download(rig->queue, &result, out, sizeof result));
        assert_true(result == 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(cub_sort_sorts_and_is_loaded_once_for_all_clients),
        SCRATCH_TEST(a_nested_launch_runs),
        SCRATCH_TEST(long_runs_work_with_fixed_clusters_and_nested_launches),
        SCRATCH_TEST(ptx_is_compiled_by_the_driver),
        SCRATCH_TEST(an_aligned_parameter_arrives_from_ptx_of_any_arch),
        SCRATCH_TEST(cutlass_greets_its_client),
        SCRATCH_TEST(a_cooperative_grid_synchronizes),
        SCRATCH_TEST(the_largest_arguments_pass_and_registers_bound_the_block),
        SCRATCH_TEST(first_launches_with_a_heap_or_a_large_stack_do_not_wait_for_a_long_kernel),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
