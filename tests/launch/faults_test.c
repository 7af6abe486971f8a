/* What an executor's end costs its clients, and what it does not. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "client/lib/gpu/queue.h"
#include "tests/support/launching.h"
#include "tests/support/raw_session.h"

/* A buffer whose contents are the address of another, and a host buffer. */
struct belongings {
    uint64_t small, large;
    uint32_t *host;
};

static struct belongings acquire(const struct rig *rig) {
    struct belongings own = {.large = buffer_of_words(rig, 3 << 20, 0xfeed)};
    own.small = buffer_with(rig, &own.large, sizeof own.large);
    assert_ok(kcache_host_alloc(rig->gpu, 4096, (void **)&own.host));
    assert_ok(kcache_queue_sync(rig->queue, 0));
    own.host[0] = 77;
    return own;
}

static void assert_kept(const struct rig *rig, struct belongings own, const kcache_module *module) {
    uint64_t large = 0, last = own.large + (12 << 20) - 4;
    assert_ok(kcache_queue_download(rig->queue, &large, own.small, sizeof large));
    assert_int_equal(large, own.large);
    assert_ok(kcache_queue_copy(rig->queue, large, last, 4));
    assert_ok(queue_fold(rig->queue, module, large, own.host[0]));
    assert_ok(kcache_queue_download(rig->queue, own.host + 1, large, 4));
    assert_int_equal(own.host[1], folded(0xfeed, 77));
}

TEST(a_fault_names_its_kernel_and_the_next_call_works) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *wild = module_of_case(daemon, "wild_store.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    struct belongings own = acquire(rig);
    size_t fds = open_fd_count(0);
    for (int round = 1; round <= 3; round++) {
        assert_contains(cause_fault(rig, wild), "CUDA_ERROR_ILLEGAL_ADDRESS");
        assert_kept(rig, own, module);
        assert_int_equal(status_count(daemon, "faults"), round);
    }
    assert_int_equal(open_fd_count(0), fds);
    assert_contains(expect(run(WORDS(built("kcache"), "status")), 0), "in flight: stray");
}

TEST(a_fault_reaches_the_clients_of_that_executor_alone) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *wild = module_of_case(daemon, "wild_store.cu");
    struct rig *culprit = rig_open(daemon->client, 0), *busy = rig_open(daemon->client, 0);
    struct rig *idle = rig_open(daemon->client, 0),
               *apart = rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE);
    struct belongings of_busy = acquire(busy), of_idle = acquire(idle);
    assert_ok(kcache_gpu_load(culprit->gpu, wild));
    struct held unharmed = hold_start(apart, module);
    hold_start(busy, module);

    assert_contains(cause_fault(culprit, wild), "other clients: hold");
    assert_fails(kcache_queue_sync(busy->queue, 0), KCACHE_ERROR_FAULT,
                 "in flight: hold; in flight for this user's other clients: stray");
    acquire(rig_open(daemon->client, 0)); /* a newcomer takes none of their addresses */
    assert_ok(kcache_free(idle->gpu, 0));
    assert_fails(kcache_alloc(idle->gpu, 1, &(uint64_t){0}), KCACHE_ERROR_FAULT, "stray");
    assert_kept(busy, of_busy, module);
    assert_kept(idle, of_idle, module);
    hold_release(unharmed);
}

TEST(each_queue_that_lost_work_says_so_and_a_free_hides_nothing) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *wild = module_of_case(daemon, "wild_store.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    kcache_queue *unused = rig_add_queue(rig);
    uint64_t spare = buffer_of_words(rig, 1, 0);
    assert_ok(kcache_gpu_load(rig->gpu, wild));
    struct held held = hold_start(rig, module_of_case(daemon, "launch.cu"));
    assert_ok(kcache_queue_fill(rig->queue, held.flags, 4, &(int){5}, 4));
    assert_ok(kcache_queue_launch(held.side, wild, "stray", &one_thread, NULL, 0));
    assert_ok(kcache_free(rig->gpu, spare));
    assert_fails(kcache_queue_sync(held.side, 0), KCACHE_ERROR_FAULT, "stray");
    assert_ok(kcache_queue_sync(unused, 0));
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT, "hold");
    assert_int_equal(word_at(rig, held.flags), 0);
}

TEST(a_failed_assertion_comes_with_its_text) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *talk = module_of_case(daemon, "talk.cu");
    struct rig *rig = rig_open(daemon->client, 0), *idle = rig_open(daemon->client, 0);
    assert_ok(
        kcache_queue_launch(rig->queue, talk, "insist", &one_thread, ARG_LIST(VALUE(int, 1))));
    assert_ok(kcache_queue_sync(rig->queue, 0));
    assert_ok(
        kcache_queue_launch(rig->queue, talk, "insist", &one_thread, ARG_LIST(VALUE(int, -2))));
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT,
                 "CUDA_ERROR_ASSERT); in flight: insist");
    assert_contains(kcache_last_error()->log, "Assertion `value > 0` failed");
    assert_contains(kcache_last_error()->log, "checking -2");
    assert_contains(printed(rig), "checking 1\nchecking -2\n");
    assert_string_equal(printed(idle), "");
}

TEST(a_kernel_past_its_own_or_the_daemons_deadline_is_stopped) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--kernel-timeout", "1"));
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    struct belongings own = acquire(rig);
    uint64_t flags = buffer_of_words(rig, 2, 0);
    const uint32_t asked[] = {50, 0, 3600 * 1000}, applied[] = {50, 1000, 1000};
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        kcache_launch_options options = one_thread;
        options.deadline_ms = asked[i];
        assert_ok(
            kcache_queue_launch(rig->queue, module, "hold", &options, ARG_LIST(KCACHE_ARG(flags))));
        assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT,
                     text("hold ran past its deadline of %u ms", applied[i]));
        assert_kept(rig, own, module);
    }
}

TEST(a_deadline_does_not_count_the_wait_behind_earlier_kernels) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t sum = buffer_of_words(rig, 1, 0);
    kcache_launch_options options = one_thread;
    options.deadline_ms = 1000;
    struct held held = hold_start(rig, module);
    assert_ok(kcache_queue_launch(rig->queue, module, "fold", &options,
                                  ARG_LIST(KCACHE_ARG(sum), VALUE(int, 6))));
    assert_int_equal(kcache_queue_sync(rig->queue, 1300), KCACHE_ERROR_TIMEOUT);
    hold_release(held);
    assert_int_equal(word_at(rig, sum), 6);
}

static void kill_executor(const struct daemon *daemon) {
    long faults = status_count(daemon, "faults");
    kill((pid_t)executor_figure(daemon, 0, "pid"), SIGKILL);
    WAIT_UNTIL(status_count(daemon, "faults") > faults);
}

TEST(a_killed_executor_is_an_error_only_for_who_lost_something) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct rig *busy = rig_open(daemon->client, 0), *idle = rig_open(daemon->client, 0);
    struct belongings of_busy = acquire(busy), of_idle = acquire(idle);
    hold_start(busy, module);
    /* A queue whose thread is still awake takes the next command unasked, and so loses that. */
    WAIT_UNTIL(idle->queue->memory->executor_sleeps);
    kill_executor(daemon);
    assert_fails(kcache_queue_sync(busy->queue, 0), KCACHE_ERROR_FAULT,
                 "killed or has crashed; in flight: hold");
    assert_kept(busy, of_busy, module);
    assert_kept(idle, of_idle, module);
}

TEST(buffers_outlive_the_daemon_and_lost_variables_are_reported) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *stateful = module_of_case(daemon, "globals.cu");
    struct rig *plain = rig_open(daemon->client, 0), *with_state = rig_open(daemon->client, 0);
    struct belongings own = acquire(plain);
    for (int is_killed = 0; is_killed < 2; is_killed++) {
        int tally = 60;
        assert_ok(kcache_queue_write_global(with_state->queue, stateful, "tally", 0, &tally, 4));
        assert_ok(kcache_queue_sync(with_state->queue, 0));
        (is_killed ? daemon_kill : daemon_stop)(daemon);
        daemon = gpu_daemon_start(NULL);
        assert_fails(kcache_queue_read_global(with_state->queue, stateful, "tally", 0, &tally, 4),
                     KCACHE_ERROR_FAULT, "kcached was stopped or restarted");
        assert_ok(kcache_queue_read_global(with_state->queue, stateful, "tally", 0, &tally, 4));
        assert_int_equal(tally, 5);
        assert_kept(plain, own, module);
        assert_in_range(user_figure(daemon, "gpu_bytes"), 14 << 20, 20 << 20);
    }
}

struct streamer {
    const struct rig *rig;
    const kcache_module *module;
    uint64_t sum, operand;
    atomic_uint rounds;
    atomic_bool must_stop;
    char problem[500];
};

static void *stream_folds(void *thing) {
    struct streamer *streamer = thing;
    kcache_queue *queue = streamer->rig->queue;
    uint32_t expected = 0, found = 0, echoed = 0, round = 0;
    kcache_code code = KCACHE_OK;
    while (!code && found == expected && echoed == round && !streamer->must_stop) {
        round = ++streamer->rounds;
        for (uint32_t i = 0; !code && i < 5000; i++) {
            code = queue_fold(queue, streamer->module, streamer->sum, i);
            expected = folded(expected, i);
        }
        code = code ? code : kcache_queue_upload(queue, streamer->operand, &round, 4);
        code = code ? code : kcache_queue_download(queue, &found, streamer->sum, 4);
        code = code ? code : kcache_queue_download(queue, &echoed, streamer->operand, 4);
    }
    if (code || found != expected || echoed != round)
        snprintf(streamer->problem, sizeof streamer->problem, "%s",
                 code ? kcache_last_error()->message : "a wrong result");
    streamer->rounds = UINT32_MAX;
    return NULL;
}

TEST(a_restart_under_load_runs_every_launch_exactly_once) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    static struct streamer streamer;
    streamer.rig = rig_open(daemon->client, 0);
    streamer.module = module_of_case(daemon, "launch.cu");
    streamer.sum = buffer_of_words(streamer.rig, 1, 0);
    streamer.operand = buffer_of_words(streamer.rig, 1, 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, stream_folds, &streamer), 0);
    for (int restart = 0; restart < 4; restart++) {
        (restart % 2 ? daemon_kill : daemon_stop)(daemon);
        daemon = gpu_daemon_start(NULL);
        unsigned before = streamer.rounds;
        WAIT_UNTIL(streamer.rounds == UINT32_MAX || streamer.rounds > before + 1);
    }
    streamer.must_stop = true;
    pthread_join(thread, NULL);
    assert_string_equal(streamer.problem, "");
}

TEST(a_kernel_that_outlasts_a_stop_is_named) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    hold_start(rig, module_of_case(daemon, "launch.cu"));
    daemon_stop(daemon);
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT,
                 "stopped or restarted; in flight: hold");
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_NO_DAEMON, "no daemon answers");
}

TEST(a_client_whose_addresses_are_taken_gets_another_executor) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    struct belongings own = acquire(rig);
    cause_fault(rig, module_of_case(daemon, "wild_store.cu"));
    WAIT_UNTIL(executor_count(daemon) == 0);

    struct raw_session squatter = raw_session_open(daemon);
    struct raw_reply slab = RAW_ASK(&squatter, LAUNCH_CREATE_SLAB, -1, .size = 2 << 20);
    assert_int_equal(
        RAW_ASK(&squatter, LAUNCH_IMPORT_SLAB, slab.fd, .address = own.large, .size = 2 << 20)
            .error.code,
        0);
    assert_kept(rig, own, module_of_case(daemon, "launch.cu"));
    assert_int_equal(executor_count(daemon), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_fault_names_its_kernel_and_the_next_call_works),
        SCRATCH_TEST(a_fault_reaches_the_clients_of_that_executor_alone),
        SCRATCH_TEST(each_queue_that_lost_work_says_so_and_a_free_hides_nothing),
        SCRATCH_TEST(a_failed_assertion_comes_with_its_text),
        SCRATCH_TEST(a_kernel_past_its_own_or_the_daemons_deadline_is_stopped),
        SCRATCH_TEST(a_deadline_does_not_count_the_wait_behind_earlier_kernels),
        SCRATCH_TEST(a_killed_executor_is_an_error_only_for_who_lost_something),
        SCRATCH_TEST(buffers_outlive_the_daemon_and_lost_variables_are_reported),
        SCRATCH_TEST(a_restart_under_load_runs_every_launch_exactly_once),
        SCRATCH_TEST(a_kernel_that_outlasts_a_stop_is_named),
        SCRATCH_TEST(a_client_whose_addresses_are_taken_gets_another_executor),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
