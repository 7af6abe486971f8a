/* What a service manager expects of the daemon, and stopping it without failing a request. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/locations.h"
#include "tests/support/manage.h"
#include "tests/support/raw_client.h"

static const char *next_notice(int manager) {
    char notice[512];
    require(poll(&(struct pollfd){manager, POLLIN, 0}, 1, 120 * 1000) == 1);
    ssize_t size = recv(manager, notice, sizeof notice, 0);
    return text("%.*s", (int)size, notice);
}

TEST(the_manager_hears_of_readiness_life_and_stopping) {
    for (const char *const *name =
             WORDS(scratch_path("manager"), text("@%s", scratch_path("manager")));
         *name; name++) {
        struct sockaddr_un address;
        CLEANUP(fd_close) int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        require(socket_address(*name, &address));
        address.sun_path[0] = **name == '@' ? '\0' : '/';
        assert_int_equal(bind(manager, (struct sockaddr *)&address,
                              offsetof(struct sockaddr_un, sun_path) + strlen(*name)),
                         0);
        struct process *daemon =
            process_start(WORDS("env", text("NOTIFY_SOCKET=%s", *name), "WATCHDOG_USEC=60000",
                                built("kcached"), "--device", "none"));
        assert_contains(next_notice(manager), "READY=1\nSTATUS=listening on ");
        assert_int_equal(access("a.sock", F_OK), 0);
        for (int i = 0; i < 3; i++)
            assert_string_equal(next_notice(manager), "WATCHDOG=1");
        kill(daemon->pid, SIGTERM);
        while (!strstr(next_notice(manager), "STOPPING=1")) {
        }
        assert_int_equal(process_wait(daemon)->status, 0);
    }
}

TEST(only_the_journal_gets_priorities) {
    static const char script[] = ": >log; JOURNAL_STREAM=$(stat -c %d:%i \"$1\") exec \"$0\" "
                                 "--device none --idle-exit 1 --max-size 0 2>log";
    assert_int_equal(run(WORDS("sh", "-c", script, built("kcached"), "log"))->status, 0);
    assert_contains(read_bytes("log").data, "<6>listening on");
    assert_contains(read_bytes("log").data, "<4>the store in");
    assert_int_equal(
        run(WORDS("sh", "-c",
                  ": >log; JOURNAL_STREAM=$(stat -c %d:%i log) exec \"$0\" --jobs 0 2>log",
                  built("kcached")))
            ->status,
        2);
    assert_contains(read_bytes("log").data, "<3>--jobs takes");
    assert_contains(run(WORDS("env", "JOURNAL_STREAM=1:1", built("kcached"), "--jobs", "0"))->err,
                    "kcached: --jobs takes");
}

static struct channel *ask_and_stall(const struct daemon *daemon, struct frame *question) {
    struct channel *channel = raw_connect(daemon);
    write_text("gain.h", "#define GAIN 3\n");
    raw_ask(channel, case_text("header_gain.cu"), NULL);
    *question = raw_receive(channel);
    return channel;
}

TEST(sigterm_lets_open_requests_finish_and_a_successor_start) {
    struct daemon *daemon = daemon_start("a", WORDS("--drain", "600", "--jobs", "1"));
    struct frame question;
    struct channel *running = ask_and_stall(daemon, &question), *queued = raw_connect(daemon);
    raw_ask(queued, case_text("saxpy.cu"), NULL);
    WAIT_UNTIL(cJSON_GetArraySize(cJSON_GetObjectItem(status_of(daemon->client), "running")) == 2);
    kill(daemon->process->pid, SIGTERM);
    WAIT_UNTIL(access(daemon->socket, F_OK) < 0);
    struct daemon *successor = daemon_start("a", NULL);
    raw_answer(running, question);
    assert_int_equal(raw_finish(running).reply.type, MESSAGE_MODULE);
    assert_int_equal(raw_finish(queued).reply.type, MESSAGE_MODULE);
    assert_int_equal(process_wait(daemon->process)->status, 0);
    assert_origin(
        must_compile(client_for(successor->socket, 0), request_for(case_text("saxpy.cu"), NULL)),
        "disk");
}

TEST(a_drain_ends_at_its_limit_or_at_a_second_signal) {
    for (int is_signalled_twice = 0; is_signalled_twice < 2; is_signalled_twice++) {
        struct daemon *daemon =
            daemon_start("a", WORDS("--drain", is_signalled_twice ? "6000" : "1"));
        ask_and_stall(daemon, &(struct frame){0});
        kill(daemon->process->pid, SIGTERM);
        WAIT_UNTIL(access(daemon->socket, F_OK) < 0);
        if (is_signalled_twice)
            kill(daemon->process->pid, SIGINT);
        assert_int_equal(process_wait(daemon->process)->status, 0);
    }
}

struct load {
    _Atomic int served[3], is_over;
};

static struct load *load;

/* The first keeps its connection. The others connect for each request, as the command line does. */
static int keep_asking(const void *argument) {
    int index = *(const int *)argument;
    kcache_client *client = NULL;
    for (int count = 0; !load->is_over; count++, load->served[index]++) {
        char source[100], number[16];
        kcache_module *module = NULL;
        snprintf(number, sizeof number, "%d", 7000000 + (index == 2 ? count : count % 4));
        snprintf(source, sizeof source, "__global__ void k(int *p) { *p = %s; }", number);
        kcache_request request = request_for(source, NULL);
        if ((!client && kcache_connect(NULL, &client)) || kcache_compile(client, &request, &module))
            return fputs(kcache_last_error()->message, stderr) >= 0;
        if (!strstr(output_of(module, KCACHE_OUTPUT_PTX).data, number))
            return 2;
        kcache_module_free(module);
        if (index > 0) {
            kcache_disconnect(client);
            client = NULL;
        }
        usleep(2000);
    }
    return 0;
}

static void unmap_load(void *mapping) {
    munmap(mapping, sizeof *load);
}

static bool has_ended(const struct process *process) {
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)process->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ended.si_pid != 0;
}

TEST(a_restart_under_load_fails_no_request) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct process *clients[COUNT_OF(load->served)];
    load = at_end(unmap_load, mmap(NULL, sizeof *load, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    for (int i = 0; i < (int)COUNT_OF(clients); i++)
        clients[i] = process_fork(keep_asking, &i);
    for (int restart = 0; restart <= 3; restart++) {
        for (size_t i = 0; i < COUNT_OF(clients); i++) {
            int before = load->served[i];
            WAIT_UNTIL(load->served[i] > before + 2 || has_ended(clients[i]));
        }
        daemon_stop(daemon);
        usleep(100 * 1000);
        daemon = daemon_start("a", NULL);
    }
    load->is_over = 1;
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        expect(process_wait(clients[i]), 0);
}

TEST(nobody_waits_for_a_daemon_that_stopped_long_ago) {
    daemon_stop(daemon_start("a", NULL));
    assert_true(socket_is_restarting("a.sock"));
    assert_int_equal(KCACHE("status")->status, 3);
    assert_true(socket_is_restarting("a.sock"));
    struct timespec times[] = {{time(NULL) - 6, 0}, {time(NULL) - 6, 0}};
    assert_int_equal(utimensat(AT_FDCWD, "a.sock.lock", times, 0), 0);
    assert_false(socket_is_restarting("a.sock"));
    assert_int_equal(KCACHE("list")->status, 3);
}

TEST(no_child_outlives_the_daemon) {
    struct daemon *daemon = daemon_start("a", WORDS("--drain", "0"));
    ask_and_stall(daemon, &(struct frame){0});
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    daemon_stop(daemon);
    pid_t orphan = waitpid(-1, NULL, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    assert_int_equal(orphan, -1);
}

TEST(a_stale_socket_is_replaced) {
    daemon_kill(daemon_start("a", NULL));
    assert_int_equal(access("a.sock", F_OK), 0);
    assert_contains(expect(KCACHE("doctor"), 1),
                    "(Connection refused)\n                   Cure: start kcached there");
    assert_origin(must_compile(daemon_start("a", NULL)->client, numbered(1)), "compiled");
}

TEST(a_socket_group_shuts_others_out) {
    become(0);
    struct daemon *daemon = daemon_start("a", WORDS("--socket-group", "61000"));
    assert_int_equal(run(WORDS("cp", built("kcache"), built("kcached-probe"), "."))->status, 0);
    const char *const *member =
        WORDS("setpriv", "--reuid=61001", "--regid=61001", "--groups=61000", "./kcache", "status");
    assert_contains(expect(run(member), 0), daemon->socket);
    assert_contains(expect(KCACHE("env", "--format", "docker"), 0), " --group-add 61000\n");
    const char *const *stranger =
        WORDS("setpriv", "--reuid=61002", "--regid=61002", "--clear-groups", "./kcache", "doctor");
    assert_contains(expect(run(stranger), 1),
                    "has mode 0660 and group 61000, which shut 61002 out");
    daemon_stop(daemon);
    daemon_start("a", WORDS("--socket-group", "daemon"));
    assert_contains(expect(run(stranger), 1),
                    "Cure: run: sudo usermod -aG daemon 61002, and log in again");
}

TEST(a_client_finds_its_users_own_service) {
    assert_int_equal(mkdir("kcache", 0700), 0);
    struct daemon *daemon = daemon_start("kcache/gpus/none", NULL);
    unsetenv("KCACHE_SOCKET");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    expect(COMPILE(case_path("saxpy.cu")), 0);
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_manager_hears_of_readiness_life_and_stopping),
        SCRATCH_TEST(only_the_journal_gets_priorities),
        SCRATCH_TEST(sigterm_lets_open_requests_finish_and_a_successor_start),
        SCRATCH_TEST(a_drain_ends_at_its_limit_or_at_a_second_signal),
        SCRATCH_TEST(a_restart_under_load_fails_no_request),
        SCRATCH_TEST(nobody_waits_for_a_daemon_that_stopped_long_ago),
        SCRATCH_TEST(no_child_outlives_the_daemon),
        SCRATCH_TEST(a_stale_socket_is_replaced),
        SCRATCH_TEST(a_socket_group_shuts_others_out),
        SCRATCH_TEST(a_client_finds_its_users_own_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
