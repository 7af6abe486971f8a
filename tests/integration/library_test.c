/* libkcache's promises to the program that links it. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/daemon.h"

enum { VARIETIES = 6, THREADS = 24, ROUNDS = 50 };

static kcache_request varieties[VARIETIES];

static void make_varieties(void) {
    write_text("shared.h", "\n");
    for (int i = 0; i < VARIETIES; i++)
        varieties[i] =
            request_for(text("#include \"shared.h\"\n__global__ void k%d() {}", i), NULL);
}

static bool is_variety(const kcache_module *module, size_t variety) {
    return module && kcache_module_kernel(module, 0)->name[1] == (char)('0' + variety);
}

/* NULL if every answer was the right one. It asserts nothing, as it runs in threads and forks. */
static void *ask_for_all(void *client) {
    for (size_t round = 0; round < ROUNDS; round++) {
        kcache_module *module = NULL;
        kcache_compile(client, &varieties[round % VARIETIES], &module);
        bool is_right = is_variety(module, round % VARIETIES);
        kcache_module_free(module);
        if (!is_right)
            return client;
    }
    return NULL;
}

static int count_open_fds(pid_t pid) {
    int count = 0;
    DIR *folder = opendir(text("/proc/%d/fd", pid));
    require(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

TEST(threads_and_forks_share_one_client) {
    struct daemon *daemon = daemon_start("a", NULL);
    pthread_t threads[THREADS];
    pid_t children[4];
    make_varieties();
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        children[i] = fork();
        if (children[i] == 0)
            _exit(ask_for_all(daemon->client) != NULL);
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_for_all, daemon->client), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *failure = NULL;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        assert_int_equal(status, 0);
    }
    assert_int_equal(status_count(daemon, "compiles"), VARIETIES);
}

TEST(a_child_that_reuses_descriptors_keeps_them) {
    struct daemon *daemon = daemon_start("a", NULL);
    enum { MOST_FDS = 64 };
    make_varieties();
    pid_t child = fork();
    if (child == 0) {
        int null = open("/dev/null", O_RDONLY);
        for (int fd = STDERR_FILENO + 1; fd < MOST_FDS; fd++)
            dup2(null, fd);
        bool has_failed = ask_for_all(daemon->client) != NULL;
        for (int fd = STDERR_FILENO + 1; fd < MOST_FDS; fd++)
            has_failed |= read(fd, &(char){0}, 1) != 0;
        _exit(has_failed);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

TEST(a_batch_gives_each_request_its_own_result) {
    enum { COUNT = LIMIT_REQUESTS_IN_FLIGHT * 4, BROKEN = 5, EMPTY = 300 };
    static kcache_request requests[COUNT];
    static kcache_module *modules[COUNT];
    static kcache_error *errors[COUNT];
    struct daemon *daemon = daemon_start("a", NULL);
    make_varieties();
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = varieties[i % VARIETIES];
    requests[BROKEN].source = "broken";
    requests[EMPTY].source = NULL;
    assert_int_equal(kcache_compile_many(daemon->client, requests, COUNT, modules, errors),
                     KCACHE_ERROR_COMPILE);
    assert_contains(errors[BROKEN]->log, "broken");
    assert_int_equal(errors[EMPTY]->code, KCACHE_ERROR_INVALID);
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(i == BROKEN || i == EMPTY
                        ? !modules[i]
                        : !errors[i] && is_variety(modules[i], i % VARIETIES));
        kcache_module_free(modules[i]);
        kcache_error_free(errors[i]);
    }
    assert_int_equal(status_count(daemon, "compiles"), VARIETIES + 1);
}

TEST(large_modules_leak_no_descriptors) {
    enum { COUNT = 600 };
    static kcache_request requests[COUNT];
    static kcache_module *modules[COUNT];
    struct daemon *daemon = daemon_start("a", NULL);
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = request_for("__device__ char table[200000] = {1};", NULL);
    struct span cubin = output_of(must_compile(daemon->client, requests[0]), KCACHE_OUTPUT_CUBIN);
    assert_true(cubin.size > LIMIT_INLINE_MODULE_BYTES);
    int own_fds = count_open_fds(getpid()), daemon_fds = count_open_fds(daemon->process->pid);
    assert_ok(kcache_compile_many(daemon->client, requests, COUNT, modules, NULL));
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(span_equal(output_of(modules[i], KCACHE_OUTPUT_CUBIN), cubin));
        kcache_module_free(modules[i]);
    }
    assert_int_equal(count_open_fds(getpid()), own_fds);
    WAIT_UNTIL(count_open_fds(daemon->process->pid) <= daemon_fds);
}

TEST(another_process_reopens_a_module_by_id) {
    struct daemon *first = daemon_start("a", NULL), *second = daemon_start("b", NULL);
    const char *id =
        json_string(finish_compile(start_compile(first->socket, case_path("saxpy.cu"))), "id");
    kcache_module *module = NULL;
    assert_ok(kcache_open(second->client, id, &module));
    assert_string_equal(kcache_module_kernel(module, 0)->name, "saxpy");
    assert_string_equal(kcache_module_id(module), id);
    kcache_module_free(module);
    assert_int_equal(kcache_open(second->client, text("%032d", 0), &module),
                     KCACHE_ERROR_NOT_FOUND);
    assert_int_equal(kcache_open(second->client, "saxpy", &module), KCACHE_ERROR_INVALID);
}

TEST(a_call_times_out_and_the_client_goes_on) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request saxpy = request_for(case_text("saxpy.cu"), NULL);
    must_compile(daemon->client, saxpy);
    kcache_client *hasty = client_for(daemon->socket, 1000);
    kill(daemon->process->pid, SIGSTOP);
    const kcache_error *error = must_fail(hasty, request_for("", NULL), KCACHE_ERROR_TIMEOUT);
    assert_contains(error->message, "1000 ms");
    kill(daemon->process->pid, SIGCONT);
    assert_string_equal(kcache_module_kernel(must_compile(hasty, saxpy), 0)->name, "saxpy");
}

TEST(a_client_outlives_a_restart_without_sigpipe) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_client *client = client_for(daemon->socket, 0), *hasty = client_for(daemon->socket, 100);
    kcache_request saxpy = request_for(case_text("saxpy.cu"), NULL);
    signal(SIGPIPE, SIG_DFL);
    must_compile(client, saxpy);
    daemon_kill(daemon);
    assert_contains(must_fail(hasty, saxpy, KCACHE_ERROR_NO_DAEMON)->message, daemon->socket);
    daemon_start("a", NULL);
    assert_origin(must_compile(client, saxpy), "disk");
}

TEST(a_request_under_way_outlives_a_restart) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct process *asker = start_compile(daemon->socket, case_path("cub_sort.cu"));
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 1);
    daemon_kill(daemon);
    daemon_start("a", NULL);
    assert_string_equal(json_string(finish_compile(asker), "origin"), "compiled");
    assert_string_equal(asker->err, "");
}

static void *fail_once(void *unused) {
    bool starts_clean = kcache_last_error()->code == KCACHE_OK;
    kcache_connect(NULL, unused);
    return starts_clean ? NULL : "another thread's error";
}

TEST(each_thread_has_its_own_last_error) {
    kcache_client *client = NULL;
    pthread_t thread;
    void *failure = NULL;
    assert_int_equal(kcache_connect(NULL, &client), KCACHE_ERROR_NO_DAEMON);
    assert_null(client);
    pthread_create(&thread, NULL, fail_once, NULL);
    pthread_join(thread, &failure);
    assert_null(failure);
    assert_int_equal(kcache_last_error()->code, KCACHE_ERROR_NO_DAEMON);
}

TEST(structs_are_read_by_their_size) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct {
        kcache_request known;
        size_t from_a_later_release;
    } longer[2] = {{request_for("__global__ void k0() {}", NULL), 0},
                   {request_for("__global__ void k1() {}", NULL), 0}};
    kcache_module *modules[2];
    longer[0].known.size = longer[1].known.size = sizeof longer[0];
    assert_ok(kcache_compile_many(daemon->client, &longer[0].known, 2, modules, NULL));
    for (size_t i = 0; i < 2; i++) {
        assert_true(is_variety(modules[i], i));
        kcache_module_free(modules[i]);
    }
    longer[0].from_a_later_release = 1;
    assert_int_equal(kcache_compile(daemon->client, &longer[0].known, modules),
                     KCACHE_ERROR_INVALID);
    assert_contains(kcache_last_error()->message, "upgrade the library");
    const kcache_error *error =
        must_fail(daemon->client, (kcache_request){.source = ""}, KCACHE_ERROR_INVALID);
    assert_contains(error->message, "_INIT");
}

TEST(loading_without_a_context_says_so) {
    struct daemon *daemon = daemon_start("a", NULL);
    const kcache_module *module = must_compile(daemon->client, request_for("", NULL));
    kcache_instance *instance = NULL;
    assert_int_equal(kcache_load(module, 0, &instance), KCACHE_ERROR_DRIVER);
    assert_contains(kcache_last_error()->message, dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)
                                                      ? "no CUDA context"
                                                      : "no NVIDIA driver");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(threads_and_forks_share_one_client),
        SCRATCH_TEST(a_child_that_reuses_descriptors_keeps_them),
        SCRATCH_TEST(a_batch_gives_each_request_its_own_result),
        SCRATCH_TEST(large_modules_leak_no_descriptors),
        SCRATCH_TEST(another_process_reopens_a_module_by_id),
        SCRATCH_TEST(a_call_times_out_and_the_client_goes_on),
        SCRATCH_TEST(a_client_outlives_a_restart_without_sigpipe),
        SCRATCH_TEST(a_request_under_way_outlives_a_restart),
        SCRATCH_TEST(each_thread_has_its_own_last_error),
        SCRATCH_TEST(structs_are_read_by_their_size),
        SCRATCH_TEST(loading_without_a_context_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
