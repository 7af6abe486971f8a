/* A stopped daemon is noticed, and a long compile is not mistaken for one. To save time, all the
 * commands and calls wait side by side. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/dropin.h"
#include "tests/support/launching.h"

static int report(kcache_code code) {
    return dprintf(STDERR_FILENO, "%s", kcache_last_error()->message) < 0 ? 0 : (int)code;
}

static int open_gpu(const void *client) {
    kcache_gpu *gpu = NULL;
    return report(kcache_gpu_open((kcache_client *)client, NULL, &gpu));
}

/* The second round, for the link, must not wait all over again. */
static int compile_and_link(const void *client) {
    kcache_request requests[] = {request_for("__global__ void k() {}", NULL),
                                 request_for(".version 8.0\n.target sm_90\n", NULL)};
    kcache_module *modules[2];
    return report(kcache_compile_many((kcache_client *)client, requests, 2, modules, NULL));
}

static int find_service(const void *folder) {
    kcache_client *client = NULL;
    unsetenv("KCACHE_SOCKET");
    setenv("KCACHE_SYSTEM_DIR", folder, 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    return report(kcache_connect(NULL, &client));
}

TEST(every_command_and_call_names_a_stopped_daemon_while_a_long_compile_goes_on) {
    const char *const *const commands[] = {
        WORDS("compile", "k.cu"),
        WORDS("list"),
        WORDS("warm", "k.cu", "k.cu", "k.cu", "--arch", "sm_75,sm_80,sm_86,sm_89,sm_90"),
        WORDS("status"),
        WORDS("launch", "k.cu", "k"),
        WORDS("inspect", "0123456789abcdef0123456789abcdef"),
        WORDS("export", "out.kcb"),
        WORDS("import", case_path("../stores/0.3.kcb")),
        WORDS("verify"),
        WORDS("clear"),
        WORDS("doctor"),
    };
    struct process *waiting[COUNT_OF(commands)];
    struct daemon *busy = daemon_start("b", WORDS("--cache-dir", "other"));
    struct daemon *stopped = gpu_daemon_start(NULL);
    write_text("k.cu", "__global__ void k() {}");
    write_text("services/.keep", "");
    assert_int_equal(symlink(stopped->socket, "services/0.sock"), 0);
    must_compile(busy->client, request_for("", NULL));
    signal_compilers(busy, SIGSTOP);
    struct process *long_compile = start_compile(busy->socket, "k.cu");
    WAIT_UNTIL(askers_in_state(busy, "compiling") == 1);

    kill(stopped->process->pid, SIGSTOP);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        waiting[i] = process_start(joined(WORDS(built("kcache")), commands[i]));
    struct process *calls[] = {process_fork(open_gpu, stopped->client),
                               process_fork(compile_and_link, stopped->client),
                               process_fork(find_service, scratch_path("services"))};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_contains(expect(process_wait(calls[i]), KCACHE_ERROR_TIMEOUT), "has not answered");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const struct process *ended = process_wait(waiting[i]);
        const char *said = text("%s%s", ended->out, ended->err);
        int expected = strcmp(commands[i][0], "doctor") == 0 ? 1 : 3;
        if (ended->status != expected || !strstr(said, "not answer"))
            fail_msg("%s gave %d: %s", commands[i][0], ended->status, said);
    }
    kill(stopped->process->pid, SIGCONT);
    signal_compilers(busy, SIGCONT);
    assert_string_equal(json_string(finish_compile(long_compile), "origin"), "compiled");
    must_compile(stopped->client, request_for("", NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_command_and_call_names_a_stopped_daemon_while_a_long_compile_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
