/* When executors start and leave, what they are limited to, and what they keep apart. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/executor.h"
#include "tests/support/launching.h"

enum { MIB = 1 << 20, FIRST_USER = 61001, SECOND_USER = 61002 };

static const kcache_gpu_options exclusive = {sizeof exclusive, KCACHE_GPU_EXCLUSIVE};

static bool has_exited(long pid) {
    return kill((pid_t)pid, 0) < 0 && errno == ESRCH;
}

TEST(without_a_gpu_one_sentence_says_so) {
    kcache_gpu *gpu = NULL;
    struct daemon *daemon = daemon_start("a", WORDS("--keep-warm", "root"));
    assert_fails(kcache_gpu_open(daemon->client, NULL, &gpu), KCACHE_ERROR_DRIVER, "has no GPU");
    assert_null(gpu);
    assert_string_equal(
        expect(run(WORDS(built("kcache"), "launch", case_path("wild_store.cu"), "stray")), 1),
        "kcache: the daemon has no GPU, so it can compile kernels but not launch them\n");
    assert_int_equal(executor_count(daemon), 0);
}

TEST(an_executor_starts_on_demand_and_leaves_when_idle) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--executor-idle", "1"));
    assert_int_equal(executor_count(daemon), 0);
    struct rig *one = rig_open(daemon->client, 0), *other = rig_open(daemon->client, 0);
    assert_int_equal(executor_count(daemon), 1);
    assert_int_equal(executor_figure(daemon, 0, "clients"), 2);
    assert_lacks(read_bytes(text("/proc/%d/maps", daemon->process->pid)).data, "libcuda");
    long pid = executor_figure(daemon, 0, "pid");
    rig_close(one);
    usleep(1300 * 1000);
    assert_false(has_exited(pid));
    rig_close(other);
    WAIT_UNTIL(has_exited(pid) && executor_count(daemon) == 0);
    assert_int_equal(status_count(daemon, "faults"), 0);
}

TEST(a_warm_executor_is_there_first_stays_and_comes_back) {
    struct daemon *daemon =
        gpu_daemon_start(WORDS("--executor-idle", "1", "--keep-warm", text("%u", geteuid())));
    long pid = executor_figure(daemon, 0, "pid");
    rig_close(rig_open(daemon->client, 0));
    usleep(1300 * 1000);
    assert_int_equal(executor_figure(daemon, 0, "pid"), pid);
    cause_fault(rig_open(daemon->client, 0), module_of_case(daemon, "wild_store.cu"));
    WAIT_UNTIL(has_exited(pid) && executor_count(daemon) == 1);
    pid = executor_figure(daemon, 0, "pid");
    daemon_stop(daemon);
    assert_true(has_exited(pid));
    assert_contains(expect(run(WORDS(built("kcached"), "--keep-warm", "no such user")), 2),
                    "no user");
}

TEST(a_client_on_the_gpu_keeps_the_daemon_from_its_idle_exit) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--idle-exit", "1"));
    struct rig *rig = rig_open(daemon->client, 0);
    usleep(1500 * 1000);
    assert_int_equal(access(daemon->socket, F_OK), 0);
    rig_close(rig);
    assert_int_equal(process_wait(daemon->process)->status, 0);
}

TEST(executors_are_capped_and_an_idle_one_gives_way) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--max-executors", "2"));
    struct rig *shared = rig_open(daemon->client, 0);
    struct rig *apart = rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE);
    assert_fails(kcache_gpu_open(daemon->client, &exclusive, &(kcache_gpu *){0}),
                 KCACHE_ERROR_LIMIT,
                 "limit of 2 executors, and all are in use; wait for a client to finish, or raise "
                 "kcached's --max-executors");
    rig_close(shared);
    WAIT_UNTIL(executor_figure(daemon, 0, "clients") == 0);
    rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE);
    assert_int_equal(executor_count(daemon), 2);
    rig_close(apart);
    WAIT_UNTIL(executor_count(daemon) == 1);
}

TEST(the_last_executor_can_be_had_again_at_once) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--max-executors", "1"));
    for (int i = 0; i < 6; i++)
        rig_close(rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE));
    assert_int_equal(status_count(daemon, "faults"), 0);
}

TEST(the_memory_limit_covers_all_of_a_users_clients_also_between_executors) {
    struct daemon *daemon =
        gpu_daemon_start(WORDS("--user-gpu-memory", "17M", "--user-pinned-memory", "12M"));
    struct rig *one = rig_open(daemon->client, 0),
               *other = rig_open(daemon->client, KCACHE_GPU_EXCLUSIVE);
    uint64_t buffer = 0;
    void *host = NULL;
    buffer_of_words(one, 10 * MIB / 4, 0);
    assert_fails(
        kcache_alloc(other->gpu, 8 * MIB, &buffer), KCACHE_ERROR_LIMIT,
        "8 MiB more would pass this user's limit on GPU memory, 17 MiB, with 10 MiB in use");
    assert_fails(kcache_gpu_load(other->gpu, module_of(daemon,
                                                       "__device__ char big[8 << 20]; extern \"C\" "
                                                       "__global__ void nothing() { big[9]++; }",
                                                       NULL)),
                 KCACHE_ERROR_LIMIT, "--user-gpu-memory");
    cause_fault(one, module_of_case(daemon, "wild_store.cu"));
    WAIT_UNTIL(executor_count(daemon) == 1);
    assert_int_equal(kcache_alloc(other->gpu, 8 * MIB, &buffer), KCACHE_ERROR_LIMIT);
    rig_close(one);
    WAIT_UNTIL(user_figure(daemon, "clients") == 1);
    for (int round = 0; round < 3; round++) {
        assert_ok(kcache_alloc(other->gpu, round == 1 ? 1 : 16 * MIB, &buffer));
        assert_ok(kcache_free(other->gpu, buffer));
        assert_ok(kcache_host_alloc(other->gpu, 8 * MIB, &host));
        assert_fails(kcache_host_alloc(other->gpu, 4 * MIB, &host), KCACHE_ERROR_LIMIT,
                     "--user-pinned-memory");
        assert_ok(kcache_host_free(other->gpu, host));
    }
}

struct hoard {
    const kcache_module *stateful, *folds;
};

/* Takes one of everything, and leaves a child behind that has inherited all that it could. */
static int hoard_and_stream(const void *thing) {
    const struct hoard *hoard = thing;
    kcache_client *client = NULL;
    kcache_gpu *gpu = NULL;
    kcache_queue *queue = NULL;
    uint64_t buffer = 0;
    if (kcache_connect(NULL, &client) || kcache_gpu_open(client, NULL, &gpu) ||
        kcache_queue_open(gpu, &queue) || kcache_alloc(gpu, 30 * MIB, &buffer) ||
        kcache_host_alloc(gpu, MIB, &(void *){0}) || kcache_gpu_load(gpu, hoard->stateful))
        return 1;
    if (fork() == 0) {
        while (access("heir-may-stay", F_OK) == 0)
            nap();
        _exit(0);
    }
    while (queue_fold(queue, hoard->folds, buffer, 1) == KCACHE_OK) {
    }
    return 1;
}

TEST(all_that_a_client_held_is_freed_when_it_is_killed) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct hoard hoard = {module_of_case(daemon, "globals.cu"),
                          module_of_case(daemon, "launch.cu")};
    size_t fds = 0, mappings = 0;
    write_text("heir-may-stay", "");
    for (int round = 0; round < 3; round++) {
        long launches = status_count(daemon, "launches");
        struct process *client = process_fork(hoard_and_stream, &hoard);
        WAIT_UNTIL(status_count(daemon, "launches") > launches);
        assert_in_range(user_figure(daemon, "gpu_bytes"), 30 * MIB, 31 * MIB);
        kill(client->pid, SIGKILL);
        WAIT_UNTIL(user_figure(daemon, "clients") == 0 &&
                   executor_figure(daemon, 0, "modules") == 1);
        assert_int_equal(user_figure(daemon, "gpu_bytes") + user_figure(daemon, "pinned_bytes"), 0);
        pid_t pid = (pid_t)executor_figure(daemon, 0, "pid");
        if (access(text("/proc/%d/fd", pid), R_OK) != 0 ||
            readlink(text("/proc/%d/exe", pid), &(char){0}, 1) < 0)
            continue; /* only root may look into an executor */
        WAIT_UNTIL(!strstr(read_bytes(text("/proc/%d/maps", pid)).data, "kcache-host"));
        fds = round ? fds : open_fd_count(pid);
        mappings =
            round ? mappings : occurrences(read_bytes(text("/proc/%d/maps", pid)).data, "/memfd:");
        WAIT_UNTIL(open_fd_count(pid) <= fds &&
                   occurrences(read_bytes(text("/proc/%d/maps", pid)).data, "/memfd:") <= mappings);
    }
    assert_int_equal(status_count(daemon, "faults"), 0);
}

TEST(a_gone_clients_endless_kernel_is_stopped_once_that_costs_nobody) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *stateful = module_of_case(daemon, "globals.cu");
    struct rig *gone = rig_open(daemon->client, 0), *staying = rig_open(daemon->client, 0);
    uint64_t kept = buffer_of_words(staying, 1, 12);
    long pid = executor_figure(daemon, 0, "pid");
    assert_ok(kcache_queue_write_global(staying->queue, stateful, "tally", 0, &(int){1}, 4));
    hold_start(gone, module_of_case(daemon, "launch.cu"));
    rig_close(gone);
    usleep(1500 * 1000);
    assert_false(has_exited(pid));
    assert_ok(kcache_gpu_unload(staying->gpu, stateful));
    WAIT_UNTIL(has_exited(pid));
    assert_int_equal(word_at(staying, kept), 12);
    assert_int_equal(user_figure(daemon, "clients"), 1);
    assert_int_equal(status_count(daemon, "faults"), 0);
}

static int use_parents_gpu(const void *thing) {
    const struct rig *rig = thing;
    bool is_refused = kcache_queue_sync(rig->queue, 0) == KCACHE_ERROR_INVALID &&
                      strstr(kcache_last_error()->message, "forked child");
    kcache_queue_close(rig->queue);
    kcache_gpu_close(rig->gpu);
    return !is_refused;
}

TEST(a_forked_child_is_refused_and_harms_nothing) {
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    uint64_t kept = buffer_of_words(rig, 1, 3);
    expect(process_wait(process_fork(use_parents_gpu, rig)), 0);
    assert_int_equal(word_at(rig, kept), 3);
}

/* Connections are known by the effective user, also those that a gpu makes later. */
static kcache_client *become(const struct daemon *daemon, uid_t user) {
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(seteuid(user), 0);
    return client_for(daemon->socket, 0);
}

TEST(users_share_no_executor_no_fault_and_no_memory) {
    enum { WORDS_HELD = 16 * MIB / 4 };
    static uint32_t seen[WORDS_HELD], zeros[WORDS_HELD];
    if (geteuid() != 0)
        skip();
    struct daemon *daemon = gpu_daemon_start(WORDS("--max-executors", "4"));
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *wild = module_of_case(daemon, "wild_store.cu");
    struct rig *owner = rig_open(become(daemon, FIRST_USER), 0);
    uint64_t secret = buffer_of_words(owner, 1, 0x5ec7e7);
    assert_ok(kcache_free(owner->gpu, buffer_of_words(owner, WORDS_HELD, 0x5ec7e7)));
    struct held held = hold_start(owner, module);

    kcache_client *client = become(daemon, SECOND_USER);
    struct rig *stranger = rig_open(client, 0);
    uint64_t fresh = 0;
    assert_ok(kcache_alloc(stranger->gpu, sizeof seen, &fresh));
    assert_ok(kcache_queue_download(stranger->queue, seen, fresh, sizeof seen));
    assert_true(memcmp(seen, zeros, sizeof seen) == 0);
    assert_ok(queue_fold(stranger->queue, module, secret, 1));
    assert_fails(kcache_queue_sync(stranger->queue, 0), KCACHE_ERROR_FAULT, "in flight: fold");
    assert_lacks(cause_fault(stranger, wild), "hold");
    rig_open(client, 0);
    rig_open(client, KCACHE_GPU_EXCLUSIVE);
    assert_fails(kcache_gpu_open(client, &exclusive, &(kcache_gpu *){0}), KCACHE_ERROR_LIMIT,
                 "this user has reached its limit of 2 executors");

    const cJSON *status = status_of(become(daemon, FIRST_USER));
    assert_int_equal(json_number(status, "executor_count"), 3);
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(status, "executors")), 1);
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(status, "gpu_users")), 1);
    assert_int_equal(json_number(cJSON_GetObjectItem(status, "gpu_users")->child, "faults"), 0);
    hold_release(held);
    assert_int_equal(word_at(owner, secret), 0x5ec7e7);
    assert_fails(kcache_alloc(owner->gpu, 1ULL << 40, &fresh), KCACHE_ERROR_LIMIT,
                 "--user-gpu-memory");
}

TEST(code_inside_an_executor_reaches_neither_the_store_nor_a_process) {
    int errors[11];
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    assert_contains(read_bytes(text("/proc/%ld/status", executor_figure(daemon, 0, "pid"))).data,
                    "Seccomp:\t2");
    if (is_on_real_gpu()) /* only the fake driver's kernels run on the CPU */
        return;
    const kcache_module *module =
        module_of(daemon, "extern \"C\" __global__ void reach_out(int *, char *, int) {}", NULL);
    const char *store = scratch_path("cache/store.db");
    uint64_t path = buffer_with(rig, store, strlen(store) + 1),
             out = buffer_of_words(rig, COUNT_OF(errors), 0);
    assert_ok(kcache_queue_launch(
        rig->queue, module, "reach_out", &one_thread,
        ARG_LIST(KCACHE_ARG(out), KCACHE_ARG(path), KCACHE_ARG(daemon->process->pid))));
    assert_ok(kcache_queue_download(rig->queue, errors, out, sizeof errors));
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        assert_int_equal(errors[i], i == 0 || i == COUNT_OF(errors) - 1 ? EACCES : EPERM);
    assert_int_equal(access(store, F_OK), 0);
}

TEST(the_sandbox_passes_the_requests_of_wsl2s_driver) {
    if (is_on_real_gpu())
        skip();
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t error = buffer_of_words(rig, 1, 0);
    assert_ok(kcache_queue_launch(
        rig->queue, module_of(daemon, "extern \"C\" __global__ void use_dxg(int *) {}", NULL),
        "use_dxg", &one_thread, ARG_LIST(KCACHE_ARG(error))));
    assert_int_equal(word_at(rig, error), ENOTTY); /* and not the filter's EPERM */
    assert_true(is_gpu_device(span_text("/dev/dxg")) && !is_gpu_device(span_text("/dev/dxg/../a")));
}

TEST(an_executor_gets_the_daemons_mps_settings_and_no_other_variable) {
    if (geteuid() != 0) /* it is not dumpable */
        skip();
    setenv("CUDA_MPS_PIPE_DIRECTORY", scratch_path("pipes"), 1);
    setenv("SOME_SECRET", "1", 1);
    struct daemon *daemon = gpu_daemon_start(NULL);
    rig_open(daemon->client, 0);
    struct span variables =
        read_bytes(text("/proc/%ld/environ", executor_figure(daemon, 0, "pid")));
    assert_true(
        span_contains(variables, text("CUDA_MPS_PIPE_DIRECTORY=%s", scratch_path("pipes"))));
    assert_false(span_contains(variables, "SOME_SECRET"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(without_a_gpu_one_sentence_says_so),
        SCRATCH_TEST(an_executor_starts_on_demand_and_leaves_when_idle),
        SCRATCH_TEST(a_warm_executor_is_there_first_stays_and_comes_back),
        SCRATCH_TEST(a_client_on_the_gpu_keeps_the_daemon_from_its_idle_exit),
        SCRATCH_TEST(executors_are_capped_and_an_idle_one_gives_way),
        SCRATCH_TEST(the_last_executor_can_be_had_again_at_once),
        SCRATCH_TEST(the_memory_limit_covers_all_of_a_users_clients_also_between_executors),
        SCRATCH_TEST(all_that_a_client_held_is_freed_when_it_is_killed),
        SCRATCH_TEST(a_gone_clients_endless_kernel_is_stopped_once_that_costs_nobody),
        SCRATCH_TEST(a_forked_child_is_refused_and_harms_nothing),
        SCRATCH_TEST(users_share_no_executor_no_fault_and_no_memory),
        SCRATCH_TEST(code_inside_an_executor_reaches_neither_the_store_nor_a_process),
        SCRATCH_TEST(the_sandbox_passes_the_requests_of_wsl2s_driver),
        SCRATCH_TEST(an_executor_gets_the_daemons_mps_settings_and_no_other_variable),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
