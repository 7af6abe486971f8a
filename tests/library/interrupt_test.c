/* kcache_set_interrupt_check. Each wait here would last until the test ends it, so no test needs a
 * clock. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lib/gpu/gpu.h"
#include "tests/support/launching.h"

static const kcache_key key = {sizeof key, "key", 3, NULL, NULL};

static unsigned yeses;

static int say_yes(void *unused) {
    (void)unused;
    yeses++;
    return 1;
}

/* The call must fail, and must not ask the check again after its yes. */
#define assert_interrupted_by(check, context, call)                                                \
    do {                                                                                           \
        yeses = 0;                                                                                 \
        kcache_set_interrupt_check(check, context);                                                \
        kcache_code code = (call);                                                                 \
        kcache_set_interrupt_check(NULL, NULL);                                                    \
        assert_fails(code, KCACHE_ERROR_INTERRUPTED, "interrupt check");                           \
        assert_int_equal(yeses, 1);                                                                \
    } while (0)

#define assert_interrupted(call) assert_interrupted_by(say_yes, NULL, call)

static int yes_once_file_exists(void *path) {
    return access(path, F_OK) == 0 && say_yes(NULL);
}

static void write_script(const char *path, const char *commands) {
    write_text(path, text("#!/bin/sh\n%s\n", commands));
    assert_int_equal(chmod(path, 0755), 0);
}

static kcache_lease *take_lease(kcache_client *client) {
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    assert_ok(kcache_lookup(client, &key, &result, &lease));
    assert_non_null(lease);
    return lease;
}

/* ---- Waits for the daemon ---- */

TEST(connecting_and_a_daemon_that_starts_or_restarts) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_client *client = NULL, *orphan = client_for(daemon->socket, 0);
    char *json = NULL;
    write_text("services/.keep", "");
    assert_int_equal(symlink(daemon->socket, "services/0.sock"), 0);
    unsetenv("KCACHE_SOCKET");
    setenv("KCACHE_SYSTEM_DIR", scratch_path("services"), 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("KCACHE_DAEMON", scratch_path("kcached"), 1);
    write_script("kcached", "touch started; exec sleep 600");
    kill(daemon->process->pid, SIGSTOP);
    assert_interrupted(kcache_connect(NULL, &client));
    assert_int_not_equal(access("started", F_OK), 0);

    daemon_kill(daemon);
    assert_interrupted(kcache_status(orphan, &json));
    assert_interrupted_by(yes_once_file_exists, "started", kcache_connect(NULL, &client));
    assert_null(client);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    daemon_start("a", NULL);
    status_of(orphan);
}

TEST(a_compile_and_a_batch_leave_no_stale_reply) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request requests[] = {request_for("", NULL), request_for("__global__ void a() {}", NULL),
                                 request_for("__global__ void b() {}", NULL)};
    kcache_module *modules[COUNT_OF(requests)] = {0};
    kcache_error *errors[COUNT_OF(requests)];
    must_compile(daemon->client, requests[0]);
    size_t descriptors = open_fd_count(0);
    signal_compilers(daemon, SIGSTOP);
    assert_interrupted(kcache_compile(daemon->client, &requests[1], &modules[1]));
    assert_null(modules[1]);

    requests[0].source = NULL;
    requests[2].links = &(kcache_link_input){"more.cu", "\n", 1};
    requests[2].link_count = 1;
    assert_interrupted(
        kcache_compile_many(daemon->client, requests, COUNT_OF(requests), modules, errors));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_null(modules[i]);
        assert_string_equal(kcache_code_name(errors[i]->code), i == 0 ? "invalid" : "interrupted");
        kcache_error_free(errors[i]);
    }
    signal_compilers(daemon, SIGCONT);
    const kcache_module *module =
        must_compile(daemon->client, request_for("__global__ void c() {}", NULL));
    assert_string_equal(kcache_module_kernel(module, 0)->name, "c");
    assert_int_equal(open_fd_count(0), descriptors);
}

static void *take_lease_on_thread(void *client) {
    return take_lease(client);
}

/* A thread may not wait for a lease of its own. */
static kcache_lease *lease_of_another_thread(kcache_client *client) {
    pthread_t thread;
    void *lease = NULL;
    assert_int_equal(pthread_create(&thread, NULL, take_lease_on_thread, client), 0);
    pthread_join(thread, &lease);
    return lease;
}

TEST(a_lookup_behind_a_holder_a_put_and_a_listing) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_lease *held = lease_of_another_thread(daemon->client), *lease = NULL;
    kcache_result *result = NULL;
    kcache_listing *listing = NULL;
    assert_interrupted(kcache_lookup(daemon->client, &key, &result, &lease));
    kcache_lease_free(held);
    lease = take_lease(daemon->client); /* the lookup that gave up is not in line for it */

    kill(daemon->process->pid, SIGSTOP);
    assert_interrupted(kcache_put(lease, &(kcache_blob){"a", "b", 1}, 1));
    assert_interrupted(kcache_list(daemon->client, NULL, &listing));
    kill(daemon->process->pid, SIGCONT);
    kcache_lease_free(lease);
    status_of(daemon->client);
}

/* ---- nvcc ---- */

/* Returns a request that goes to the script "nvcc". */
static kcache_request request_for_script(const char *commands) {
    kcache_request request = request_for("", NULL);
    request.flags = KCACHE_REQUEST_NVCC;
    assert_int_equal(mkdir("tmp", 0700), 0);
    setenv("TMPDIR", scratch_path("tmp"), 1);
    setenv("KCACHE_DAEMON", built("kcached"), 1);
    setenv("KCACHE_NVCC", scratch_path("nvcc"), 1);
    write_script("nvcc", commands);
    return request;
}

static size_t workspace_count(void) {
    glob_t found = {0};
    glob("tmp/kcache-nvcc-*", 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* The two requests are equal, so one runs nvcc while the other waits for its folder. */
TEST(nvcc_ends_with_its_children_and_leaves_no_folder) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for_script("exec 3>alive; touch started; sleep 600; true");
    kcache_module *modules[2];
    assert_int_equal(mkfifo("alive", 0600), 0);
    CLEANUP(fd_close) int alive = open("alive", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_interrupted_by(yes_once_file_exists, "started",
                          kcache_compile_many(daemon->client, (kcache_request[]){request, request},
                                              2, modules, NULL));
    assert_int_equal(workspace_count(), 0);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
    WAIT_UNTIL(read(alive, &(char){0}, 1) == 0);

    write_script("nvcc", "echo 'k.cu(1): error: the second run' >&2; exit 1");
    kcache_set_interrupt_check(yes_once_file_exists, "absent");
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->log, "second run");
}

/* ---- Waits for the executor ---- */

TEST(waits_for_queued_work_write_nothing_later) {
    enum { LARGE = 8 << 20 }; /* more than the staging memory */
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    const kcache_module *other = module_of_case(daemon, "saxpy.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t sevens = buffer_of_words(rig, 1, 7), sum = buffer_of_words(rig, 1, 0);
    uint64_t large = buffer_of_words(rig, LARGE / sizeof(uint32_t), 0);
    uint32_t plain = 0, *pinned = NULL, expected = 0;
    assert_ok(kcache_host_alloc(rig->gpu, sizeof *pinned, (void **)&pinned));
    struct held held = hold_start(rig, module);

    assert_interrupted(kcache_queue_sync(rig->queue, 0));
    assert_interrupted(kcache_queue_download(rig->queue, &plain, sevens, sizeof plain));
    assert_interrupted(kcache_queue_download(rig->queue, pinned, sevens, sizeof *pinned));
    assert_interrupted(
        kcache_queue_upload(rig->queue, large, at_end(free, calloc(1, LARGE)), LARGE));
    assert_interrupted(kcache_free(rig->gpu, sevens));
    assert_interrupted(kcache_gpu_load(rig->gpu, other));
    kcache_set_interrupt_check(say_yes, NULL);
    for (uint32_t i = 0; queue_fold(rig->queue, module, sum, i) == KCACHE_OK; i++)
        expected = folded(expected, i); /* until the ring is full */
    kcache_set_interrupt_check(NULL, NULL);
    assert_int_equal(kcache_last_error()->code, KCACHE_ERROR_INTERRUPTED);

    hold_release(held);
    assert_int_equal(plain + *pinned, 0);
    assert_int_equal(word_at(rig, sum), expected);
    kcache_set_interrupt_check(yes_once_file_exists, "absent");
    assert_ok(queue_fold(rig->queue, module, sevens, 1));
    assert_ok(kcache_queue_download(rig->queue, pinned, sevens, sizeof *pinned));
    assert_int_equal(*pinned, folded(7, 1));
    assert_ok(kcache_gpu_load(rig->gpu, other));
}

TEST(a_load_that_waits_for_another_clients_kernel) {
    struct daemon *daemon = gpu_daemon_start(WORDS("--max-executors", "1"));
    const kcache_module *other = module_of_case(daemon, "saxpy.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    struct held held = hold_start(rig_open(daemon->client, 0), module_of_case(daemon, "launch.cu"));
    assert_interrupted(kcache_gpu_load(rig->gpu, other));
    hold_release(held);
    assert_ok(kcache_gpu_load(rig->gpu, other));
}

static void resume_process(void *pid) {
    kill(*(pid_t *)pid, SIGCONT);
}

static pid_t *stop_executor(const struct daemon *daemon) {
    static pid_t executor;
    executor = (pid_t)executor_figure(daemon, 0, "pid");
    kill(executor, SIGSTOP);
    WAIT_UNTIL(strstr(run(WORDS("cat", text("/proc/%d/stat", executor)))->out, ") T "));
    return at_end(resume_process, &executor);
}

TEST(requests_to_a_stopped_executor_are_undone) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    const kcache_module *module = module_of_case(daemon, "launch.cu");
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t sum = buffer_of_words(rig, 1, 2), address = 0;
    kcache_queue *queue = NULL;
    kcache_gpu *gpu = NULL;
    void *host = NULL, *freed = NULL;
    assert_ok(kcache_host_alloc(rig->gpu, 4096, &freed));
    size_t descriptors = open_fd_count(0);
    pid_t *executor = stop_executor(daemon);

    assert_interrupted(kcache_alloc(rig->gpu, 64 << 20, &address));
    assert_interrupted(kcache_host_alloc(rig->gpu, 4096, &host));
    assert_interrupted(kcache_queue_open(rig->gpu, &queue));
    assert_interrupted(kcache_gpu_load(rig->gpu, module));
    assert_interrupted(kcache_gpu_open(daemon->client, NULL, &gpu));
    kcache_set_interrupt_check(say_yes, NULL);
    assert_ok(
        kcache_host_free(rig->gpu, freed)); /* it has done its work by the time that it waits */
    kcache_set_interrupt_check(yes_once_file_exists, "absent");

    resume_process(executor);
    assert_ok(queue_fold(rig_add_queue(rig), module, sum, 5));
    assert_ok(kcache_host_alloc(rig->gpu, 4096, &host));
    WAIT_UNTIL(word_at(rig, sum) == folded(2, 5));
    assert_in_range(user_figure(daemon, "gpu_bytes"), 1, (64 << 20) - 1);
    assert_int_equal(open_fd_count(0), descriptors);
}

TEST(the_wait_for_an_executor_to_exit_leaves_the_loss_to_the_next_call) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t kept = buffer_of_words(rig, 1, 4);
    pid_t *executor = stop_executor(daemon);
    rig->gpu->mailbox->state = MAILBOX_FAILED; /* as a failing executor does before it exits */
    assert_interrupted(kcache_queue_sync(rig->queue, 0));
    kill(*executor, SIGKILL);
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT, "buffers are kept");
    assert_int_equal(word_at(rig, kept), 4);
}

struct lock_holder {
    kcache_gpu *gpu;
    atomic_bool is_waiting;
};

static int note_waiting(void *holder) {
    ((struct lock_holder *)holder)->is_waiting = true;
    return 0;
}

static void *hold_lock(void *thing) {
    struct lock_holder *holder = thing;
    kcache_set_interrupt_check(note_waiting, holder);
    return kcache_alloc(holder->gpu, 64 << 20, &(uint64_t){0}) == KCACHE_OK ? holder : NULL;
}

TEST(a_wait_behind_another_threads_call) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    struct lock_holder holder = {rig->gpu, false};
    uint64_t word = buffer_of_words(rig, 1, 4);
    pid_t *executor = stop_executor(daemon);
    pthread_t thread;
    void *outcome = NULL;
    assert_int_equal(pthread_create(&thread, NULL, hold_lock, &holder), 0);
    WAIT_UNTIL(holder.is_waiting);
    assert_interrupted(kcache_queue_download(rig->queue, &(int){0}, word, sizeof(int)));
    resume_process(executor);
    pthread_join(thread, &outcome);
    assert_non_null(outcome);
    assert_int_equal(word_at(rig, word), 4);
}

/* kcache_queue_close cannot fail, so its caller would never try again. */
TEST(a_close_that_is_interrupted_gives_its_queue_back) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    struct lock_holder holder = {rig->gpu, false};
    kcache_queue *last = NULL;
    while (kcache_queue_open(rig->gpu, &last) == KCACHE_OK) {
    }
    assert_int_equal(kcache_last_error()->code, KCACHE_ERROR_LIMIT);
    pid_t *executor = stop_executor(daemon);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, hold_lock, &holder), 0);
    WAIT_UNTIL(holder.is_waiting);
    kcache_set_interrupt_check(say_yes, NULL);
    kcache_queue_close(last);
    kcache_set_interrupt_check(NULL, NULL);
    resume_process(executor);
    pthread_join(thread, NULL);
    assert_ok(kcache_queue_open(rig->gpu, &last));
}

/* ---- What the check may do ---- */

static volatile sig_atomic_t signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

/* Counts from its first call, when the wait has surely begun. */
static int yes_after_fifty(void *calls) {
    if (++*(int *)calls == 1)
        signals = 0;
    return *(int *)calls == 50 && say_yes(NULL);
}

static void set_alarms(long period_us) {
    struct timeval period = {0, period_us};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

/* By the clock alone, fifty checks would take thousands of signals. */
TEST(a_signal_brings_the_check_at_once_and_does_not_end_the_call) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    struct held held = hold_start(rig, module_of_case(daemon, "launch.cu"));
    kcache_lease *lease = lease_of_another_thread(daemon->client);
    set_alarms(1000);
    assert_interrupted_by(yes_after_fifty, &(int){0}, kcache_queue_sync(rig->queue, 0));
    int during_sync = signals;
    assert_interrupted_by(
        yes_after_fifty, &(int){0},
        kcache_lookup(daemon->client, &key, &(kcache_result *){0}, &(kcache_lease *){0}));
    set_alarms(0);
    assert_in_range(during_sync, 0, 500);
    assert_in_range(signals, 0, 500);
    kcache_lease_free(lease);
    hold_release(held);
}

struct nested {
    kcache_client *client;
    struct held held;
    kcache_code status, on_same_queue, on_other_queue;
};

static int call_library(void *thing) {
    struct nested *nested = thing;
    char *json = NULL;
    int word = 0;
    nested->status = kcache_status(nested->client, &json);
    free(json);
    nested->on_same_queue =
        kcache_queue_download(nested->held.rig->queue, &word, nested->held.flags, sizeof word);
    nested->on_other_queue =
        kcache_queue_download(nested->held.side, &word, nested->held.flags, sizeof word);
    kcache_set_interrupt_check(NULL, NULL);
    return say_yes(NULL);
}

TEST(the_check_may_call_the_library_but_for_the_locks_that_its_thread_holds) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    struct nested nested = {.client = daemon->client,
                            .held = hold_start(rig, module_of_case(daemon, "launch.cu"))};
    assert_interrupted_by(
        call_library, &nested,
        kcache_queue_download(rig->queue, &(int){0}, nested.held.flags, sizeof(int)));
    assert_int_equal(nested.status, KCACHE_OK);
    assert_int_equal(nested.on_same_queue, KCACHE_ERROR_INVALID);
    assert_int_equal(nested.on_other_queue, KCACHE_OK);
    hold_release(nested.held);

    pid_t *executor = stop_executor(daemon);
    assert_interrupted_by(call_library, &nested, kcache_alloc(rig->gpu, 64 << 20, &(uint64_t){0}));
    assert_int_equal(nested.on_other_queue, KCACHE_ERROR_INVALID);
    resume_process(executor);
    assert_int_equal(word_at(rig, nested.held.flags), 1);
}

struct forker {
    const char *awaited_file;
    void (*end_wait)(void *);
    void *argument;
    bool has_forked, is_child;
    int child_status;
};

/* The parent lets the child unwind its copy of the call, and then ends its own wait. */
static int fork_once(void *thing) {
    struct forker *forker = thing;
    if (forker->has_forked || access(forker->awaited_file, F_OK) != 0)
        return 0;
    pid_t child = fork();
    forker->has_forked = true;
    forker->is_child = child == 0;
    if (child > 0) {
        waitpid(child, &forker->child_status, 0);
        forker->end_wait(forker->argument);
    }
    return 0;
}

/* The child exits here. Returns the parent's code. */
static kcache_code after_fork(const struct forker *forker, kcache_code code) {
    if (forker->is_child)
        _exit((int)code);
    kcache_set_interrupt_check(NULL, NULL);
    assert_true(WIFEXITED(forker->child_status));
    assert_int_equal(WEXITSTATUS(forker->child_status), KCACHE_ERROR_INTERRUPTED);
    return code;
}

static void resume_compilers(void *daemon) {
    signal_compilers(daemon, SIGCONT);
}

static void release_nvcc(void *workspaces) {
    *(size_t *)workspaces = workspace_count();
    write_text("released", "");
}

TEST(a_child_that_returns_from_the_check_leaves_the_call_to_its_parent) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    kcache_request request = request_for("__global__ void k() {}", NULL);
    kcache_module *module = NULL;
    must_compile(daemon->client, request_for("", NULL));
    signal_compilers(daemon, SIGSTOP);
    struct forker forker = {".", resume_compilers, .argument = daemon};
    kcache_set_interrupt_check(fork_once, &forker);
    assert_ok(after_fork(&forker, kcache_compile(daemon->client, &request, &module)));
    kcache_module_free(module);

    uint64_t address = 0;
    forker = (struct forker){".", resume_process, .argument = stop_executor(daemon)};
    kcache_set_interrupt_check(fork_once, &forker);
    assert_ok(after_fork(&forker, kcache_alloc(rig->gpu, 64 << 20, &address)));
    assert_ok(kcache_queue_upload(rig->queue, address, &(int){3}, sizeof(int)));
    assert_int_equal(word_at(rig, address), 3);

    size_t workspaces = 0;
    request = request_for_script("touch started; until [ -e released ]; do sleep 0.01; done\n"
                                 "echo 'k.cu(1): error: ran to its end' >&2; exit 1");
    forker = (struct forker){"started", release_nvcc, .argument = &workspaces};
    kcache_set_interrupt_check(fork_once, &forker);
    assert_fails(after_fork(&forker, kcache_compile(daemon->client, &request, &module)),
                 KCACHE_ERROR_COMPILE, "ran to its end");
    assert_int_equal(workspaces, 1);
}

static int leave(void **state) {
    kcache_set_interrupt_check(NULL, NULL);
    return scratch_leave(state);
}

#define INTERRUPT_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, leave)

int main(void) {
    const struct CMUnitTest tests[] = {
        INTERRUPT_TEST(connecting_and_a_daemon_that_starts_or_restarts),
        INTERRUPT_TEST(a_compile_and_a_batch_leave_no_stale_reply),
        INTERRUPT_TEST(a_lookup_behind_a_holder_a_put_and_a_listing),
        INTERRUPT_TEST(nvcc_ends_with_its_children_and_leaves_no_folder),
        INTERRUPT_TEST(waits_for_queued_work_write_nothing_later),
        INTERRUPT_TEST(a_load_that_waits_for_another_clients_kernel),
        INTERRUPT_TEST(requests_to_a_stopped_executor_are_undone),
        INTERRUPT_TEST(the_wait_for_an_executor_to_exit_leaves_the_loss_to_the_next_call),
        INTERRUPT_TEST(a_wait_behind_another_threads_call),
        INTERRUPT_TEST(a_close_that_is_interrupted_gives_its_queue_back),
        INTERRUPT_TEST(a_signal_brings_the_check_at_once_and_does_not_end_the_call),
        INTERRUPT_TEST(the_check_may_call_the_library_but_for_the_locks_that_its_thread_holds),
        INTERRUPT_TEST(a_child_that_returns_from_the_check_leaves_the_call_to_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
