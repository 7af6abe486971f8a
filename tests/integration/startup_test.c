/* How daemons start, and how clients find theirs. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/daemon.h"

static struct process *start_saxpy(void) {
    return process_start(
        WORDS(built("kcache"), "compile", case_path("saxpy.cu"), "--arch", "sm_90", "--json"));
}

static const struct process *run_status(void) {
    return run(WORDS(built("kcache"), "status", "--json"));
}

/* Also after a failed assertion, since a detached daemon is no child of the test's. */
static void stop_own_daemon(void *unused) {
    (void)unused;
    const struct process *status = run_status();
    if (status->status != 0)
        return;
    const cJSON *report = parse_json(status->out);
    const char *process = text("/proc/%ld/exe", json_number(report, "pid"));
    kill((pid_t)json_number(report, "pid"), SIGTERM);
    WAIT_UNTIL(access(process, F_OK) != 0);
}

static void use_own_daemon(void) {
    unsetenv("KCACHE_SOCKET");
    at_end(stop_own_daemon, NULL);
}

TEST(many_first_clients_start_one_daemon_and_status_starts_none) {
    struct process *clients[8];
    use_own_daemon();
    assert_int_equal(run_status()->status, 3);
    assert_int_equal(access("kcache", F_OK), -1);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = start_saxpy();
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        finish_compile(clients[i]);
    const cJSON *status = parse_json(run_status()->out);
    assert_int_equal(json_number(status, "requests"), COUNT_OF(clients));
    assert_int_equal(json_number(status, "compiles"), 1);
    assert_string_equal(json_string(status, "cache_dir"), scratch_path("user-cache/kcache"));
}

TEST(a_started_daemon_holds_none_of_its_clients_pipes) {
    use_own_daemon();
    const char *script = "\"$0\" compile \"$1\" --arch sm_90 2>&1 7>&1 | timeout 60 cat";
    assert_int_equal(run(WORDS("sh", "-c", script, built("kcache"), case_path("saxpy.cu")))->status,
                     0);
}

TEST(an_idle_daemon_leaves_and_its_client_starts_another) {
    use_own_daemon();
    setenv("KCACHE_IDLE_EXIT", "1", 1);
    setenv("KCACHE_DAEMON", built("kcached"), 1);
    kcache_client *client = client_for(NULL, 0);
    kcache_request saxpy = request_for(case_text("saxpy.cu"), NULL);
    must_compile(client, saxpy);
    const char *process = text("/proc/%ld/exe", json_number(status_of(client), "pid"));
    WAIT_UNTIL(access(process, F_OK) != 0);
    setenv("KCACHE_IDLE_EXIT", "60", 1);
    assert_origin(must_compile(client, saxpy), "disk");
}

TEST(a_shell_with_another_toolkit_gets_another_daemon) {
    use_own_daemon();
    finish_compile(start_saxpy());
    assert_int_equal(run(WORDS("env", "CUDA_HOME=/elsewhere", built("kcache"), "status"))->status,
                     3);
}

TEST(a_daemon_that_cannot_start_says_why) {
    use_own_daemon();
    setenv("KCACHE_IDLE_EXIT", "soon", 1);
    struct process *client = process_wait(start_saxpy());
    assert_int_equal(client->status, 3);
    assert_contains(client->out, "--idle-exit takes a whole number");
    setenv("KCACHE_DAEMON", "/no/kcached", 1);
    client = process_wait(start_saxpy());
    assert_contains(client->out, "/no/kcached cannot be started");
    assert_int_equal(chmod("kcache", 0777), 0);
    client = process_wait(start_saxpy());
    assert_contains(client->out, "not this user's alone");
}

TEST(the_gpus_arch_is_the_default) {
    use_fake_driver();
    const char *const *devices = WORDS("0", "1", "GPU-bb"), *const *archs =
                                                                WORDS("sm_80", "sm_90", "sm_90");
    kcache_request request = request_for(case_text("saxpy.cu"), NULL);
    request.arch = NULL;
    for (size_t i = 0; devices[i]; i++) {
        struct daemon *daemon = daemon_start(text("gpu%zu", i), WORDS("--device", devices[i]));
        assert_string_equal(kcache_module_arch(must_compile(daemon->client, request)), archs[i]);
        const char *maps = read_bytes(text("/proc/%d/maps", daemon->process->pid)).data;
        assert_lacks(maps, "libcuda");
        assert_lacks(maps, "libnvrtc");
    }
    const struct process *refused = run(WORDS(built("kcached"), "--device", "2"));
    assert_int_equal(refused->status, 1);
    assert_contains(refused->err, "1 is GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb (Test GPU 1)");
}

TEST(a_client_finds_the_system_daemon_of_its_gpu) {
    use_fake_driver();
    daemon_start("system/0", WORDS("--device", "0"));
    daemon_start("system/1", WORDS("--device", "1"));
    unsetenv("KCACHE_SOCKET");
    for (int i = 0; i < 2; i++) {
        setenv("CUDA_VISIBLE_DEVICES", i == 0 ? "GPU-aaaaaaaa,GPU-bb" : "GPU-bbbbbbbb,GPU-aa", 1);
        assert_string_equal(json_string(parse_json(run_status()->out), "socket"),
                            scratch_path(text("system/%d.sock", i)));
    }
    setenv("CUDA_VISIBLE_DEVICES", "GPU-cccccccc", 1);
    assert_int_equal(run_status()->status, 3);
}

TEST(a_socket_has_one_daemon_and_no_file_is_replaced) {
    struct daemon *first = daemon_start("a", NULL);
    const struct process *second = run(WORDS(built("kcached")));
    assert_int_equal(second->status, 1);
    assert_contains(second->err, "another daemon is there");
    assert_int_equal(status_count(first, "pid"), first->process->pid);

    write_text("notes.txt", "keep");
    assert_int_equal(run(WORDS(built("kcached"), "--socket", "notes.txt"))->status, 1);
    assert_span_is(read_bytes("notes.txt"), "keep");
    const struct process *long_path = run(WORDS(built("kcached"), "--socket", text("%0120d", 0)));
    assert_contains(long_path->err, "107 bytes");
}

TEST(socket_activation_serves_the_first_client) {
    if (run(WORDS("systemd-socket-activate", "--version"))->status != 0)
        skip();
    const char *socket = scratch_path("a.sock"), *toolkit = getenv("CUDA_HOME");
    struct process *service = process_start(
        WORDS("systemd-socket-activate", "--listen", socket, "--setenv",
              text("CUDA_HOME=%s", toolkit ? toolkit : ""), "--setenv", "LD_LIBRARY_PATH",
              built("kcached"), "--cache-dir", "cache", "--device", "none"));
    WAIT_UNTIL(strstr(read_bytes(service->err_path).data, "Listening on"));
    finish_compile(start_saxpy());
    kill(service->pid, SIGTERM);
    assert_int_equal(process_wait(service)->status, 0);
    assert_int_equal(access(socket, F_OK), 0); /* it is systemd's */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(many_first_clients_start_one_daemon_and_status_starts_none),
        SCRATCH_TEST(a_started_daemon_holds_none_of_its_clients_pipes),
        SCRATCH_TEST(an_idle_daemon_leaves_and_its_client_starts_another),
        SCRATCH_TEST(a_shell_with_another_toolkit_gets_another_daemon),
        SCRATCH_TEST(a_daemon_that_cannot_start_says_why),
        SCRATCH_TEST(the_gpus_arch_is_the_default),
        SCRATCH_TEST(a_client_finds_the_system_daemon_of_its_gpu),
        SCRATCH_TEST(a_socket_has_one_daemon_and_no_file_is_replaced),
        SCRATCH_TEST(socket_activation_serves_the_first_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
