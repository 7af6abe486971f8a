/*
 * Clients of one executor, side by side. A kernel here runs until the test releases it, so whatever
 * it held up would never finish, and no test needs a clock.
 */
#include <pthread.h>
#include <stdio.h>

#include "tests/support/launching.h"

enum { PATIENCE_MS = 60 * 1000 };

static void check_fold(const struct rig *rig, const kcache_module *module) {
    uint64_t sum = buffer_of_words(rig, 1, 2);
    uint32_t expected = 2;
    for (uint32_t i = 0; i < 300; i++) {
        assert_ok(queue_fold(rig->queue, module, sum, i));
        expected = folded(expected, i);
    }
    assert_int_equal(word_at(rig, sum), expected);
}

static void *sync_queue(void *queue) {
    return kcache_queue_sync(queue, 0) == KCACHE_OK ? queue : NULL;
}

TEST(a_long_kernel_and_its_sync_hold_up_no_other_client) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct rig *slow = rig_open(daemon->client, 0);
    uint64_t sum = buffer_of_words(slow, 1, 0);
    struct held held = hold_start(slow, module);
    for (int i = 0; i < 2000; i++) /* more than a stream takes without blocking */
        assert_ok(queue_fold(slow->queue, module, sum, i == 1999));
    pthread_t waiter;
    void *outcome = NULL, *host = NULL;
    assert_int_equal(pthread_create(&waiter, NULL, sync_queue, slow->queue), 0);

    for (int round = 0; round < 40; round++) {
        struct rig *quick = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
        assert_ok(kcache_queue_start_timer(quick->queue));
        check_fold(quick, module);
        assert_ok(kcache_queue_stop_timer(quick->queue, &(double){0}));
        uint64_t large = buffer_of_words(quick, 1 << 20, 8);
        assert_ok(kcache_host_alloc(quick->gpu, 1 << 20, &host));
        assert_ok(kcache_queue_download(quick->queue, host, large, 1 << 20));
        assert_int_equal(((int *)host)[1000], 8);
        assert_ok(kcache_host_free(quick->gpu, host));
        assert_ok(kcache_free(quick->gpu, large));
        if (round % 8 == 0)
            rig_close(quick);
    }
    assert_int_equal(executor_count(daemon), 1);
    hold_release(held);
    pthread_join(waiter, &outcome);
    assert_non_null(outcome);
    assert_int_equal(word_at(slow, sum), 1);
}

TEST(thirty_long_kernels_leave_room_for_hundreds_of_queues) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct held helds[30];
    for (size_t i = 0; i < COUNT_OF(helds); i++) {
        struct rig *rig = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
        helds[i] = hold_start(rig, module);
    }
    for (int client = 0; client < 4; client++) {
        struct rig *rig = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
        for (int i = 0; i < 50; i++) {
            rig->queue = rig_add_queue(rig);
            assert_ok(kcache_queue_start_timer(rig->queue));
            check_fold(rig, module);
            assert_ok(kcache_queue_stop_timer(rig->queue, &(double){0}));
        }
    }
    for (size_t i = 0; i < COUNT_OF(helds); i++)
        hold_release(helds[i]);
}

TEST(a_first_launch_that_prints_does_not_wait_for_a_long_kernel) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *talk = module_of_case(daemon, "talk.cu");
    struct rig *slow = rig_open(daemon->client, 0);
    struct rig *quick = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
    assert_ok(kcache_gpu_load(quick->gpu, talk));
    struct held held = hold_start(slow, module_of_case(daemon, "launch.cu"));
    assert_ok(kcache_queue_launch(quick->queue, talk, "say", &one_thread,
                                  ARG_LIST(VALUE(int, 4), VALUE(int, 1))));
    assert_ok(kcache_queue_sync(quick->queue, 0));
    assert_string_equal(printed(quick), "line 4\n");
    hold_release(held);
}

static const kcache_module *variant_of_launch_cu(const struct daemon *daemon, int number) {
    return module_of(daemon, text("%s __constant__ int variant%d;", case_text("launch.cu"), number),
                     NULL);
}

TEST(a_client_that_must_load_a_module_moves_away_from_long_kernels) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rigs[3];
    struct held helds[COUNT_OF(rigs)];
    uint64_t kept[COUNT_OF(rigs)];
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        rigs[i] = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
        kept[i] = buffer_of_words(rigs[i], 1, (uint32_t)(50 + i));
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        const kcache_module *module = variant_of_launch_cu(daemon, (int)i);
        check_fold(rigs[i], module);
        assert_int_equal(word_at(rigs[i], kept[i]), 50 + i);
        helds[i] = hold_start(rigs[i], module);
        assert_int_equal(executor_count(daemon), i + 1);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++)
        hold_release(helds[i]);
}

struct loader {
    const struct rig *rig;
    const kcache_module *module;
    kcache_code code;
};

static void *load_module(void *thing) {
    struct loader *loader = thing;
    loader->code = kcache_gpu_load(loader->rig->gpu, loader->module);
    return NULL;
}

TEST(a_client_that_cannot_move_waits_alone_and_keeps_its_variables) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *stateful = module_of_case(daemon, "globals.cu");
    struct rig *slow = rig_open(daemon->client, 0);
    struct rig *bystander = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
    struct rig *hasty = rig_open(client_for(daemon->socket, 2000), 0);
    struct loader patient = {rig_open(daemon->client, 0), module_of_case(daemon, "saxpy.cu"),
                             KCACHE_ERROR_INVALID};
    int tally = 9;
    assert_ok(kcache_queue_write_global(hasty->queue, stateful, "tally", 0, &tally, sizeof tally));
    assert_ok(
        kcache_queue_write_global(patient.rig->queue, stateful, "tally", 0, &tally, sizeof tally));
    struct held held = hold_start(slow, module);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, load_module, &patient), 0);
    assert_int_equal(kcache_gpu_load(hasty->gpu, patient.module), KCACHE_ERROR_TIMEOUT);
    assert_contains(kcache_last_error()->message, "a running kernel");
    for (int i = 0; i < 50; i++)
        check_fold(bystander, module);
    hold_release(held);
    pthread_join(thread, NULL);
    assert_int_equal(patient.code, KCACHE_OK);
    assert_ok(
        kcache_queue_read_global(patient.rig->queue, stateful, "tally", 0, &tally, sizeof tally));
    assert_int_equal(tally, 9);
    assert_int_equal(executor_count(daemon), 1);
}

TEST(with_no_executor_to_spare_a_load_waits_where_it_is) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--max-executors", "1"));
    const kcache_module *other = variant_of_launch_cu(daemon, 0);
    struct held held = hold_start(rig_open(daemon->client, 0), module_of_case(daemon, "launch.cu"));
    struct rig *rig = rig_open(client_for(daemon->socket, 2000), 0);
    uint64_t kept = buffer_of_words(rig, 1, 4);
    pthread_t thread;
    struct loader loader = {rig, other, KCACHE_OK};
    assert_int_equal(pthread_create(&thread, NULL, load_module, &loader), 0);
    while (pthread_tryjoin_np(thread, NULL) !=
           0) { /* newcomers, who would take any address that it left */
        struct rig *newcomer = rig_open(daemon->client, 0);
        assert_int_not_equal(buffer_of_words(newcomer, 1 << 20, 0), kept);
        rig_close(newcomer);
    }
    assert_int_equal(loader.code, KCACHE_ERROR_TIMEOUT);
    assert_int_equal(word_at(rig, kept), 4);
    hold_release(held);
    check_fold(rig, other);
    assert_int_equal(word_at(rig, kept), 4);
}

TEST(memory_that_a_long_kernel_keeps_pinned_fails_no_allocation) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--user-pinned-memory", "50M"));
    struct held held = hold_start(rig_open(daemon->client, 0), module_of_case(daemon, "launch.cu"));
    struct rig *rig = rig_open(client_for(daemon->socket, PATIENCE_MS), 0);
    uint32_t *kept = NULL;
    void *host = NULL;
    assert_ok(kcache_host_alloc(rig->gpu, 26 << 20, (void **)&kept));
    for (int i = 0; i < 10; i++) {
        assert_ok(kcache_host_alloc(rig->gpu, 12 << 20, &host));
        assert_ok(kcache_host_free(rig->gpu, host));
    }
    assert_ok(kcache_queue_download(rig->queue, kept, buffer_of_words(rig, 1, 21), 4));
    assert_int_equal(*kept, 21);
    assert_int_equal(executor_count(daemon), 2);
    hold_release(held);
}

TEST(a_client_whose_kernels_use_the_heap_is_never_moved_in_silence) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *allocating = module_of(
        daemon, "extern \"C\" __global__ void nothing(void **p) { *p = malloc(4); }", NULL);
    const kcache_module *saxpy = module_of_case(daemon, "saxpy.cu");
    struct rig *slow = rig_open(daemon->client, 0),
               *rig = rig_open(client_for(daemon->socket, 2000), 0);
    uint64_t pointer = buffer_of_words(rig, 2, 0);
    assert_ok(kcache_queue_launch(rig->queue, allocating, "nothing", &one_thread,
                                  ARG_LIST(KCACHE_ARG(pointer))));
    assert_ok(kcache_gpu_unload(rig->gpu, allocating));
    long pid = executor_figure(daemon, 0, "pid");
    hold_start(slow, module_of_case(daemon, "launch.cu"));
    rig_close(slow);
    assert_fails(kcache_gpu_load(rig->gpu, saxpy), KCACHE_ERROR_TIMEOUT, "a running kernel");
    assert_int_equal(executor_count(daemon), 1);
    assert_int_equal(executor_figure(daemon, 0, "pid"), pid);
    daemon_stop(daemon);
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT, "heap are lost");
}

enum { CLIENTS = 64, ROUNDS = 10, LAUNCHES = 100 };

struct job {
    const kcache_module *folds, *counts;
    uint32_t number;
};

static int work_and_check(const void *thing) {
    const struct job *job = thing;
    kcache_client *client = NULL;
    kcache_gpu *gpu = NULL;
    kcache_queue *queue = NULL;
    kcache_launch_options threads = sized(1, job->number + 1);
    uint64_t sum = 0, out = 0;
    uint32_t expected = job->number, found = 0, tally = 0;
    bool has_failed = kcache_connect(NULL, &client) || kcache_gpu_open(client, NULL, &gpu) ||
                      kcache_queue_open(gpu, &queue) || kcache_alloc(gpu, 4, &sum) ||
                      kcache_alloc(gpu, 4, &out) || kcache_queue_upload(queue, sum, &expected, 4);
    for (uint32_t round = 0; !has_failed && round < ROUNDS; round++) {
        for (uint32_t i = 0; !has_failed && i < LAUNCHES; i++) {
            has_failed = queue_fold(queue, job->folds, sum, i ^ job->number);
            expected = folded(expected, i ^ job->number);
        }
        has_failed =
            has_failed ||
            kcache_queue_launch(queue, job->counts, "count", &threads, ARG_LIST(KCACHE_ARG(out))) ||
            kcache_queue_download(queue, &found, sum, 4) ||
            kcache_queue_read_global(queue, job->counts, "tally", 0, &tally, 4);
        if (!has_failed && (found != expected || tally != 5 + (round + 1) * (job->number + 1)))
            return 2;
    }
    if (has_failed)
        fputs(kcache_last_error()->message, stderr);
    return has_failed;
}

TEST(sixty_four_processes_get_their_own_results) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct job job = {module_of_case(daemon, "launch.cu"), module_of_case(daemon, "globals.cu"), 0};
    struct process *clients[CLIENTS];
    for (; job.number < CLIENTS; job.number++)
        clients[job.number] = process_fork(work_and_check, &job);
    for (size_t i = 0; i < CLIENTS; i++)
        expect(process_wait(clients[i]), 0);
    assert_int_equal(status_count(daemon, "launches"), CLIENTS * ROUNDS * (LAUNCHES + 1));
    assert_int_equal(status_count(daemon, "faults"), 0);
    WAIT_UNTIL(user_figure(daemon, "clients") == 0);
    assert_int_equal(user_figure(daemon, "gpu_bytes") + user_figure(daemon, "pinned_bytes"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_long_kernel_and_its_sync_hold_up_no_other_client),
        SCRATCH_TEST(thirty_long_kernels_leave_room_for_hundreds_of_queues),
        SCRATCH_TEST(a_first_launch_that_prints_does_not_wait_for_a_long_kernel),
        SCRATCH_TEST(a_client_that_must_load_a_module_moves_away_from_long_kernels),
        SCRATCH_TEST(a_client_that_cannot_move_waits_alone_and_keeps_its_variables),
        SCRATCH_TEST(with_no_executor_to_spare_a_load_waits_where_it_is),
        SCRATCH_TEST(memory_that_a_long_kernel_keeps_pinned_fails_no_allocation),
        SCRATCH_TEST(a_client_whose_kernels_use_the_heap_is_never_moved_in_silence),
        SCRATCH_TEST(sixty_four_processes_get_their_own_results),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
