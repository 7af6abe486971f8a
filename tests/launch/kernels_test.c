/* Launches: their arguments, shapes, order, variables, text and time. */
#include <stdlib.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/launching.h"

static float float_at(const struct rig *rig, uint64_t address) {
    float value = 0;
    assert_ok(kcache_queue_download(rig->queue, &value, address, sizeof value));
    return value;
}

TEST(saxpy_runs_with_a_list_and_with_packed_arguments) {
    enum { COUNT = 100000 };
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)(i % 1000);
        y[i] = (float)(i % 77);
    }
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "saxpy.cu");
    struct {
        float a;
        uint64_t x, y;
        int n;
    } args = {2.5F, buffer_with(rig, x, sizeof x), buffer_with(rig, y, sizeof y), COUNT};
    kcache_launch_options options = sized((COUNT + 255) / 256, 256);
    assert_ok(kcache_queue_launch(
        rig->queue, module, "saxpy", &options,
        ARG_LIST(KCACHE_ARG(args.a), KCACHE_ARG(args.x), KCACHE_ARG(args.y), KCACHE_ARG(args.n))));
    assert_ok(
        kcache_queue_launch_packed(rig->queue, module, "saxpy", &options, &args, sizeof args));
    assert_ok(kcache_queue_download(rig->queue, y, args.y, sizeof y));
    for (int i = 0; i < COUNT; i++)
        assert_true(y[i] == 5 * x[i] + (float)(i % 77));
    assert_int_equal(status_count(daemon, "launches"), 2);
    assert_lacks(read_bytes("/proc/self/maps").data, "libcuda");
}

TEST(wrong_arguments_and_blocks_are_refused_before_the_launch) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "args.cu");
    struct {
        char tag;
        double lo;
        int n;
    } span = {'t', 20, 300};
    uint64_t out = buffer_of_words(rig, 1, 0);
    kcache_arg args[] = {
        KCACHE_ARG(out), VALUE(double, 1.5), KCACHE_ARG(span), VALUE(char, 4), {0}};
    kcache_launch_options options = sized(1, 128);
#define MIX(count) kcache_queue_launch(rig->queue, module, "mix", &options, args, count)
    assert_fails(MIX(4), KCACHE_ERROR_INVALID,
                 "argument 2 of mix has 8 bytes, but its parameter has 4");
    args[1] = (kcache_arg)VALUE(float, 1.5F);
    assert_fails(MIX(2), KCACHE_ERROR_INVALID,
                 "takes 4 arguments, but got 2; argument 3, of 24 bytes");
    assert_fails(MIX(5), KCACHE_ERROR_INVALID, "takes 4 arguments, but got 5");
    options = sized(1, 256);
    assert_fails(MIX(4), KCACHE_ERROR_INVALID,
                 "256 threads a block; its __launch_bounds__ allow 128");
    options = sized(0, 1);
    assert_fails(MIX(4), KCACHE_ERROR_INVALID, "grid 0x1x1");
    options = sized(1, 1);
    options.grid[1] = 65536;
    assert_fails(MIX(4), KCACHE_ERROR_INVALID, "CUDA allows 2147483647x65535x65535");
    options = sized(1, 128);
    assert_fails(
        kcache_queue_launch_packed(rig->queue, module, "mix", &options, &span, sizeof span),
        KCACHE_ERROR_INVALID, "take 41 bytes, but it got 24");
    assert_fails(kcache_queue_launch(rig->queue, module, "mixx", &options, args, 4),
                 KCACHE_ERROR_NOT_FOUND, "mix");
    assert_fails(kcache_queue_launch(rig->queue, module, "mix", NULL, args, 4),
                 KCACHE_ERROR_INVALID, "_INIT");
    assert_ok(MIX(4));
    assert_true(float_at(rig, out) == 325.5F);
    assert_int_equal(status_count(daemon, "launches"), 1);
}

TEST(a_reference_takes_a_buffer_and_not_a_scalar) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "wrong_name.cu");
    float values[] = {1, 9};
    uint64_t n = buffer_of_words(rig, 1, 2), in = buffer_with(rig, values, sizeof values);
    uint64_t v = buffer_with(rig, values, sizeof values), limit = buffer_with(rig, &(float){10}, 4);
    kcache_arg args[] = {VALUE(int, 2), KCACHE_ARG(in), KCACHE_ARG(v), KCACHE_ARG(limit)};
    kcache_launch_options options = sized(1, 32);
    assert_fails(
        kcache_queue_launch(rig->queue, module, "integrate_float_reset", &options, args, 4),
        KCACHE_ERROR_NOT_FOUND, "integrate_half_reset");
    assert_fails(kcache_queue_launch(rig->queue, module, "integrate_half_reset", &options, args, 4),
                 KCACHE_ERROR_INVALID,
                 "has 4 bytes, but its parameter has 8; a pointer or a reference takes a buffer");
    args[0] = (kcache_arg)KCACHE_ARG(n);
    assert_ok(kcache_queue_launch(rig->queue, module, "integrate_half_reset", &options, args, 4));
    assert_true(float_at(rig, v) == 2 && float_at(rig, v + 4) == 0);
}

TEST(large_dynamic_shared_memory_needs_no_opt_in) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of(daemon, case_text("smem.cu"), WORDS("-DWORDS=1024"));
    kcache_launch_options options = sized(1, 32);
    for (size_t kib = 48; kib <= 80; kib += 32) {
        uint64_t data = buffer_with(rig, (int[32]){(int)kib, 5, 3, 4}, sizeof(int[32]));
        options.shared_bytes = kib << 10;
        assert_ok(
            kcache_queue_launch(rig->queue, module, "stage", &options, ARG_LIST(KCACHE_ARG(data))));
        assert_int_equal(word_at(rig, data + 31 * sizeof(int)), kib + 5);
    }
    options.shared_bytes = 1 << 20;
    assert_fails(
        kcache_queue_launch(rig->queue, module, "stage", &options, ARG_LIST(VALUE(uint64_t, 0))),
        KCACHE_ERROR_INVALID, "1048576 bytes of dynamic shared memory; this GPU leaves it");
}

TEST(grid_block_cluster_and_cooperation_reach_the_kernel) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    uint32_t seen[8], has_clusters = strtol(kcache_module_arch(module) + 3, NULL, 10) >= 90;
    uint64_t out = buffer_of_words(rig, 8, 0);
    kcache_launch_options options = {sizeof options,
                                     {4, 6, 2},
                                     {8, 4, 3},
                                     {2 * has_clusters, 3 * has_clusters},
                                     .shared_bytes = 96};
#define SHAPE()                                                                                    \
    kcache_queue_launch(rig->queue, module, "shape", &options, ARG_LIST(KCACHE_ARG(out)))
    assert_ok(SHAPE());
    assert_ok(kcache_queue_download(rig->queue, seen, out, sizeof seen));
    assert_memory_equal(seen, ((uint32_t[]){4, 6, 2, 8, 4, 3, 96, has_clusters ? 6 : 1}),
                        sizeof seen);
    options.cluster[0] = 3;
    assert_fails(SHAPE(), KCACHE_ERROR_INVALID,
                 "4 blocks along x, which is no multiple of a cluster's 3");

    options = sized(64, 1);
    options.cluster[0] = 64;
    assert_ok(SHAPE());
    assert_int_not_equal(kcache_queue_sync(rig->queue, 0), KCACHE_OK);
    assert_contains(kcache_last_error()->message, "clusters");

    options = sized(100000, 1);
    options.flags = KCACHE_LAUNCH_COOPERATIVE;
    assert_ok(SHAPE());
    options.grid[0] = 5;
    assert_ok(SHAPE());
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_INVALID,
                 "shape is launched cooperatively with 100000 blocks; this GPU holds");
    assert_int_equal(word_at(rig, out), 5);
    assert_int_equal(status_count(daemon, "faults"), 0);
}

TEST(launches_keep_their_order_through_many_turns_of_the_ring) {
    uint64_t seed = 44;
    uint32_t expected = 1;
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    uint64_t sum = buffer_of_words(rig, 1, expected);
    for (int i = 0; i < 30000; i++) {
        unsigned char page[3000];
        uint32_t value = random_below(&seed, 1000);
        if (value > 5) {
            assert_ok(queue_fold(rig->queue, module, sum, value));
            expected = folded(expected, value);
            continue;
        }
        for (size_t at = 0; at < sizeof page; at++) {
            page[at] = (unsigned char)random_below(&seed, 256);
            expected = folded(expected, page[at]);
        }
        assert_ok(kcache_queue_launch(rig->queue, module, "fold_page", &one_thread,
                                      ARG_LIST(KCACHE_ARG(sum), KCACHE_ARG(page))));
    }
    assert_int_equal(word_at(rig, sum), expected);
    assert_int_equal(status_count(daemon, "launches"), 30000);
}

/* Behind a held kernel they pile up, so the executor takes them in runs. */
TEST(long_runs_of_mixed_launches_keep_their_order_and_shapes) {
    uint64_t seed = 48;
    struct daemon *daemon = gpu_daemon_start(WORDS("--executor-modules", "0"));
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *talk = module_of_case(daemon, "talk.cu");
    for (int round = 0; round < 3; round++) {
        enum { LAUNCHES = 1500 };
        static uint32_t seen[LAUNCHES][8], wanted[LAUNCHES][8];
        uint32_t expected = 1;
        size_t lines = 0;
        uint64_t sum = buffer_of_words(rig, 1, expected),
                 shapes = buffer_of_words(rig, LAUNCHES * 8, 0);
        assert_ok(kcache_gpu_load(rig->gpu, talk));
        struct held held = hold_start(rig, module);
        memset(wanted, 0, sizeof wanted);
        for (uint32_t i = 0; i < LAUNCHES; i++) {
            uint32_t choice = random_below(&seed, 20);
            kcache_launch_options options =
                sized(1 + random_below(&seed, 300), 1 + random_below(&seed, 500));
            options.shared_bytes = random_below(&seed, 60 << 10);
            if (choice == 0) {
                lines++;
                assert_ok(kcache_queue_launch(rig->queue, talk, "say", &one_thread,
                                              ARG_LIST(KCACHE_ARG(i), VALUE(int, 1))));
            } else if (choice < 10) {
                expected = folded(expected, i);
                assert_ok(queue_fold(rig->queue, module, sum, i));
            } else {
                memcpy(wanted[i],
                       (uint32_t[]){options.grid[0], 1, 1, options.block[0], 1, 1,
                                    (uint32_t)options.shared_bytes, 1},
                       sizeof *wanted);
                assert_ok(
                    kcache_queue_launch(rig->queue, module, "shape", &options,
                                        ARG_LIST(VALUE(uint64_t, shapes + i * sizeof *seen))));
            }
        }
        hold_release(held);
        assert_int_equal(word_at(rig, sum), expected);
        assert_ok(kcache_queue_download(rig->queue, seen, shapes, sizeof seen));
        assert_memory_equal(seen, wanted, sizeof seen);
        assert_int_equal(occurrences(printed(rig), "line"), lines);

        assert_ok(kcache_gpu_unload(rig->gpu, talk));
        assert_ok(kcache_gpu_unload(rig->gpu, module));
        WAIT_UNTIL(executor_figure(daemon, 0, "modules") == 0);
    }
}

static unsigned read_tally(const struct rig *rig, const kcache_module *module) {
    unsigned tally = 0;
    assert_ok(kcache_queue_read_global(rig->queue, module, "tally", 0, &tally, sizeof tally));
    return tally;
}

TEST(each_client_has_its_own_variables) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "globals.cu");
    struct rig *rigs[] = {rig_open(daemon->client, 0), rig_open(daemon->client, 0)};
    for (int i = 0; i < 2; i++) {
        kcache_queue *queue = rigs[i]->queue;
        float weight = (float)(10 + i);
        assert_ok(kcache_queue_write_global(queue, module, "weights", (3 + i) * sizeof weight,
                                            &weight, sizeof weight));
        assert_ok(
            kcache_queue_write_global(queue, module, "cfg::mode", 0, &(int){3 + i}, sizeof(int)));
        assert_ok(
            kcache_queue_write_global(queue, module, "both_sides", 0, &(int){100}, sizeof(int)));
    }
    for (int i = 0; i < 2; i++) {
        uint64_t out = buffer_of_words(rigs[i], 1, 0);
        kcache_launch_options options = sized(1, 10 + i);
        assert_ok(kcache_queue_launch(rigs[i]->queue, module, "count", &options,
                                      ARG_LIST(KCACHE_ARG(out))));
        assert_true(float_at(rigs[i], out) == (float)(110 + i));
    }
    assert_int_equal(read_tally(rigs[0], module), 15);
    assert_int_equal(read_tally(rigs[1], module_of_case(daemon, "globals.cu")), 16);
    assert_int_equal(executor_count(daemon), 1);

    assert_ok(kcache_gpu_unload(rigs[0]->gpu, module));
    assert_int_equal(read_tally(rigs[0], module), 5);
    assert_int_equal(read_tally(rigs[1], module), 16);
    assert_fails(kcache_queue_read_global(rigs[0]->queue, module, "taly", 0, &(int){0}, 4),
                 KCACHE_ERROR_NOT_FOUND, "tally");
    assert_fails(kcache_queue_write_global(rigs[0]->queue, module, "weights", 30, "abcd", 4),
                 KCACHE_ERROR_INVALID,
                 "4 bytes from offset 30 pass the end of weights, which has 32");
}

static long loads_for_two_clients(const struct daemon *daemon, const kcache_module *module) {
    struct rig *first = rig_open(daemon->client, 0), *second = rig_open(daemon->client, 0);
    long before = executor_figure(daemon, 0, "module_loads");
    assert_ok(kcache_gpu_load(first->gpu, module));
    assert_ok(kcache_gpu_load(second->gpu, module));
    return executor_figure(daemon, 0, "module_loads") - before;
}

TEST(a_module_is_shared_only_if_no_kernel_can_change_it) {
    static const struct {
        const char *before, *body;
        long loads;
    } cases[] = {
        {"", "", 1},
        {"__device__ int unused = 3; __constant__ int table[4];", "*p = table[1];", 1},
        {"", "printf(\"text\"); assert(p);", 1},
        {"__device__ int tally;", "tally++;", 2},
        {"", "static int calls; *p = calls++;", 2},
        {"__managed__ int both;", "both = 1;", 2},
        {"__device__ int far; __constant__ int *near = &far;", "*near = 1;", 2},

        {"", "asm volatile(\"{ .global .u32 own; red.global.add.u32 [own], 1; }\");", 2},
        {"__device__ int lent;", "*(int **)p = &lent;", 2},
    };
    struct daemon *daemon = gpu_daemon_start(NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *source = text("%s extern \"C\" __global__ void nothing(int *p) { %s }",
                                  cases[i].before, cases[i].body);
        if (loads_for_two_clients(daemon, module_of(daemon, source, NULL)) != cases[i].loads ||
            loads_for_two_clients(daemon, module_of(daemon, source, WORDS("-arch=compute_75"))) !=
                cases[i].loads)
            fail_msg("not loaded %ld times: %s", cases[i].loads, source);
    }
}

/* kcache 0.1 stored saxpy.cu and globals.cu there, compiled with --raw for sm_90. */
TEST(modules_of_the_first_releases_store_open_and_are_shared_if_they_have_no_variables) {
    static const char *const ids[] = {"c0cf39fd2076802155cbc0a28015cfb4",
                                      "c68d197816f2f70737787b1a8d45af28"};
    write_bytes("cache/store.db", read_bytes(case_path("../stores/0.1.db")));
    struct daemon *daemon = gpu_daemon_start(NULL);
    if (strcmp(kcache_module_arch(module_of_case(daemon, "wild_store.cu")), "sm_90") != 0)
        skip();
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        kcache_module *module = NULL;
        assert_ok(kcache_open(daemon->client, ids[i], &module));
        assert_int_equal(loads_for_two_clients(daemon, module), i + 1);
        kcache_module_free(module);
    }
}

TEST(a_write_to_a_shared_modules_constant_is_the_writers_alone) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of(daemon,
                                            "__constant__ unsigned tally = 5; extern \"C\" "
                                            "__global__ void nothing(unsigned *p) { *p = tally; }",
                                            NULL);
    assert_int_equal(loads_for_two_clients(daemon, module), 1);
    struct rig *writer = rig_open(daemon->client, 0);
    assert_ok(kcache_gpu_load(writer->gpu, module));
    assert_ok(kcache_queue_write_global(writer->queue, module, "tally", 0, &(int){6}, sizeof(int)));
    assert_int_equal(read_tally(writer, module), 6);
    assert_int_equal(read_tally(rig_open(daemon->client, 0), module), 5);
}

static const kcache_module *numbered_module(const struct daemon *daemon, int number) {
    const char *name = text("k%d", number);
    kcache_request request = request_for(text("extern \"C\" __global__ void %s() {}", name), NULL);
    request.arch = NULL;
    request.any_names = &name;
    request.any_name_count = 1;
    return must_compile(daemon->client, request);
}

TEST(modules_stay_loaded_within_their_bounds) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--executor-modules", "40K"));
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *stateful = module_of_case(daemon, "globals.cu");
    assert_ok(kcache_queue_write_global(rig->queue, stateful, "tally", 0, &(int){77}, sizeof(int)));
    for (int i = 0; i < LIMIT_LOADED_MODULES + 50; i++)
        assert_ok(kcache_queue_launch(rig->queue, numbered_module(daemon, i), text("k%d", i),
                                      &one_thread, NULL, 0));
    assert_int_equal(read_tally(rig, stateful), 77);
    WAIT_UNTIL(executor_figure(daemon, 0, "modules") < LIMIT_LOADED_MODULES + 20);
    rig_close(rig);
    WAIT_UNTIL(executor_figure(daemon, 0, "modules") < 20);

    const kcache_module *saxpy = module_of_case(daemon, "saxpy.cu");
    rig = rig_open(daemon->client, 0);
    assert_ok(kcache_gpu_load(rig->gpu, saxpy));
    rig_close(rig);
    WAIT_UNTIL(executor_figure(daemon, 0, "clients") == 0);
    assert_int_equal(loads_for_two_clients(daemon, saxpy), 0);
}

TEST(a_module_that_cannot_run_here_says_why) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const char *arch = kcache_module_arch(module_of_case(daemon, "saxpy.cu"));
    kcache_request request = request_for(case_text("saxpy.cu"), NULL);
    request.arch = arch[3] == '8' ? "sm_90" : "sm_80";
    assert_fails(kcache_gpu_load(rig->gpu, must_compile(daemon->client, request)),
                 KCACHE_ERROR_DRIVER, text("the GPU is %s", arch));
    assert_fails(kcache_gpu_load(
                     rig->gpu, module_of(daemon, case_text("extern_call.cu"), WORDS("-rdc=true"))),
                 KCACHE_ERROR_LINK, "elsewhere(int) is undefined");
}

static void say(const struct rig *rig, const kcache_module *talk, int first, int count) {
    assert_ok(kcache_queue_launch(rig->queue, talk, "say", &one_thread,
                                  ARG_LIST(KCACHE_ARG(first), KCACHE_ARG(count))));
}

TEST(printed_text_reaches_the_client_that_launched) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *talk = module_of_case(daemon, "talk.cu");
    struct rig *one = rig_open(daemon->client, 0), *other = rig_open(daemon->client, 0);
    struct rig *apart = rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE);
    for (int round = 0; round < 20; round++) {
        say(apart, talk, 500 + round, 1);
        say(one, talk, round, 2);
        assert_ok(kcache_queue_sync(one->queue, 0));
        say(other, talk, 100 + round, 1);
        assert_ok(kcache_queue_sync(other->queue, 0));
        assert_ok(kcache_queue_sync(apart->queue, 0));
        assert_string_equal(printed(one), text("line %d\nline %d\n", round, round + 1));
        assert_string_equal(printed(other), text("line %d\n", 100 + round));
        assert_string_equal(printed(apart), text("line %d\n", 500 + round));
    }
    assert_string_equal(printed(one), "");
}

TEST(text_that_is_never_taken_is_bounded_and_the_loss_is_told) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *talk = module_of_case(daemon, "talk.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    for (int round = 0; round < 40; round++) {
        say(rig, talk, 1000000000, 2000);
        assert_ok(kcache_queue_sync(rig->queue, 0));
    }
    assert_contains(printed(rig) + (1 << 20),
                    text("kcache: %d more bytes", 40 * 2000 * 16 - (1 << 20)));
    say(rig, talk, 7, 1);
    assert_ok(kcache_queue_sync(rig->queue, 0));
    assert_string_equal(printed(rig), "line 7\n");
}

TEST(a_timer_spans_what_was_queued_between_its_ends) {
    enum { HELD_US = 30 * 1000 };
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    double seconds = -1;
    assert_fails(kcache_queue_stop_timer(rig->queue, &seconds), KCACHE_ERROR_INVALID,
                 "not running");
    uint64_t started_us = monotonic_us();
    assert_ok(kcache_queue_start_timer(rig->queue));
    struct held held = hold_start(rig, module);
    usleep(HELD_US);
    assert_ok(kcache_queue_upload(held.side, held.flags, &(int){1}, sizeof(int)));
    assert_ok(kcache_queue_stop_timer(rig->queue, &seconds));
    assert_in_range((uint64_t)(seconds * 1e6), HELD_US * 99 / 100, monotonic_us() - started_us);
}

TEST(closed_queues_make_room_for_others) {
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    kcache_queue *last = NULL;
    for (int i = 1; i < LIMIT_QUEUES; i++)
        last = rig_add_queue(rig);
    assert_fails(kcache_queue_open(rig->gpu, &last), KCACHE_ERROR_LIMIT, "64 queues");
    uint64_t buffer = buffer_of_words(rig, 1, 0);
    assert_ok(kcache_queue_fill(last, buffer, 4, &(int){9}, 4));
    kcache_queue_close(last);
    WAIT_UNTIL(kcache_queue_open(rig->gpu, &last) == KCACHE_OK);
    assert_int_equal(word_at(rig, buffer), 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(saxpy_runs_with_a_list_and_with_packed_arguments),
        SCRATCH_TEST(wrong_arguments_and_blocks_are_refused_before_the_launch),
        SCRATCH_TEST(a_reference_takes_a_buffer_and_not_a_scalar),
        SCRATCH_TEST(large_dynamic_shared_memory_needs_no_opt_in),
        SCRATCH_TEST(grid_block_cluster_and_cooperation_reach_the_kernel),
        SCRATCH_TEST(launches_keep_their_order_through_many_turns_of_the_ring),
        SCRATCH_TEST(long_runs_of_mixed_launches_keep_their_order_and_shapes),
        SCRATCH_TEST(each_client_has_its_own_variables),
        SCRATCH_TEST(a_module_is_shared_only_if_no_kernel_can_change_it),
        SCRATCH_TEST(
            modules_of_the_first_releases_store_open_and_are_shared_if_they_have_no_variables),
        SCRATCH_TEST(a_write_to_a_shared_modules_constant_is_the_writers_alone),
        SCRATCH_TEST(modules_stay_loaded_within_their_bounds),
        SCRATCH_TEST(a_module_that_cannot_run_here_says_why),
        SCRATCH_TEST(printed_text_reaches_the_client_that_launched),
        SCRATCH_TEST(text_that_is_never_taken_is_bounded_and_the_loss_is_told),
        SCRATCH_TEST(a_timer_spans_what_was_queued_between_its_ends),
        SCRATCH_TEST(closed_queues_make_room_for_others),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
