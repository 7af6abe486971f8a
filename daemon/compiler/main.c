/*
 * kcached-compile: the fork server. It loads and warms NVRTC once, then forks a worker for each
 * job. It never sees a user's data, so a worker's memory holds that of its own job alone.
 *
 * The drop-in starts it too, for a program's own NVRTC, and then names the built-ins as well.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/priority.h"
#include "daemon/base/process.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/jitlink.h"
#include "daemon/compiler/pch_memory.h"
#include "daemon/compiler/prefault.h"
#include "daemon/compiler/self_test.h"
#include "daemon/compiler/toolkit_advice.h"
#include "daemon/compiler/worker.h"
#include "proto/channel.h"
#include "util/io.h"

enum { MEMORY_LIMIT = 1, NVRTC_PATH, LINKER_PATH, DEVICE_RUNTIME_PATH, BUILTINS_PATH };

/* A lent server holds much memory, so it leaves when idle. It leaves sooner if the program has
 * adopted it as an orphan, and may be waiting for all of its children. */
enum { LENT_IDLE_MS = 60 * 1000, ADOPTED_IDLE_MS = 5000, BACKGROUND_PATIENCE_S = 120 };

struct child {
    pid_t pid;
    uint32_t id;
};

static struct channel control;
static struct buffer children; /* of struct child */
static uint64_t memory_limit;
static bool is_lent;
static pid_t lending_program;

/* The drop-in does not listen. */
static void report_exit(uint32_t id, int wait_status) {
    if (!is_lent)
        channel_send(&control, SERVER_EXITED, id, &exited_schema,
                     &(struct exited_message){(uint64_t)wait_status});
}

/* The daemon asks for its spare worker ahead of time. A lease comes only with its job, so a lent
 * worker is forked first, and gets its socket later. */
static struct {
    pid_t pid;
    struct channel channel;
} spare;

static void await_lease(void) {
    struct channel server;
    struct frame lease;
    channel_init(&server, COMPILER_CONTROL_FD, 0, true);
    prefault_until_readable(COMPILER_CONTROL_FD);
    if (channel_receive(&server, &lease) < 0 || dup2(lease.fd, COMPILER_CONTROL_FD) < 0)
        _exit(WORKER_EXIT_BROKEN);
    close(lease.fd);
}

static pid_t fork_worker(int socket) {
    pid_t server = getpid(), child = fork();
    sigset_t none;
    if (child != 0)
        return child;
    sigemptyset(&none);
    /* The worker's socket takes the control socket's place; nothing else stays open. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server ||
        dup2(socket, COMPILER_CONTROL_FD) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        _exit(WORKER_EXIT_BROKEN);
    close_fds_from(COMPILER_CONTROL_FD + 1);
    if (is_lent)
        await_lease();
    worker_run(COMPILER_CONTROL_FD, memory_limit, is_lent);
}

static void fork_spare(void) {
    int ends[2] = {-1, -1};
    spare.pid = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork_worker(ends[1]) : -1;
    channel_init(&spare.channel, ends[0], 0, false);
    fd_close(&ends[1]);
}

static pid_t hand_to_spare(int socket) {
    if (spare.pid <= 0)
        fork_spare();
    bool is_handed =
        channel_queue(&spare.channel, SERVER_SPAWN, 0, &empty_schema, NULL, socket) == 0 &&
        channel_drain(&spare.channel) == 0;
    pid_t pid = is_handed ? spare.pid : -1;
    channel_close(&spare.channel);
    spare.pid = 0;
    return pid;
}

static void spawn_worker(uint32_t id, int socket) {
    struct child child = {is_lent ? hand_to_spare(socket) : fork_worker(socket), id};
    if (child.pid < 0)
        report_exit(id, W_EXITCODE(WORKER_EXIT_BROKEN, 0));
    else
        buffer_append(&children, span_of(&child, sizeof child));
}

static struct child *find_child(pid_t pid, uint32_t id) {
    for (size_t at = 0; at < children.size; at += sizeof(struct child)) {
        struct child *child = (struct child *)(children.data + at);
        if (pid ? child->pid == pid : child->id == id)
            return child;
    }
    return NULL;
}

static void reap_workers(int signals) {
    struct signalfd_siginfo ignored;
    if (read(signals, &ignored, sizeof ignored) < 0)
        return;
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child = find_child(pid, 0);
        if (!child)
            continue;
        report_exit(child->id, status);
        children.size -= sizeof *child;
        memmove(child, children.data + children.size, sizeof *child);
    }
}

/* False once the daemon is gone. */
static bool obey_daemon(void) {
    struct frame frame;
    int result = channel_fill(&control);
    while (result >= 0 && (result = channel_next(&control, &frame)) > 0) {
        /* Only the parent kills: until it reaps a child, no other process can have that pid. */
        const struct child *child = find_child(0, frame.id);
        if (frame.type == SERVER_KILL && child)
            kill(child->pid, SIGKILL);
        else if (frame.type == SERVER_SPAWN && frame.fd >= 0)
            spawn_worker(frame.id, frame.fd);
        fd_close(&frame.fd);
    }
    return result >= 0;
}

static int idle_limit_ms(void) {
    if (!is_lent || children.size > 0)
        return -1;
    return getppid() == lending_program ? ADOPTED_IDLE_MS : LENT_IDLE_MS;
}

/* A short program ends before its PCH is made, and the next program is to find that PCH. */
static void finish_background_workers(void) {
    const struct child *all = (const struct child *)children.data;
    size_t count = is_lent ? children.size / sizeof *all : 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].id != BACKGROUND_WORKER)
            kill(all[i].pid, SIGKILL);
    }
    signal(SIGALRM, SIG_DFL);
    alarm(BACKGROUND_PATIENCE_S);
    for (size_t i = 0; i < count; i++)
        waitpid(all[i].pid, NULL, 0);
}

static int serve(void) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child_signal, NULL);
    int signals = signalfd(-1, &child_signal, SFD_NONBLOCK);
    struct pollfd watches[] = {{control.socket, POLLIN, 0}, {signals, POLLIN, 0}};
    /* A worker may have ended, and orders may have been read, while the self-test ran. */
    raise(SIGCHLD);
    if (!obey_daemon()) {
        finish_background_workers();
        return EXIT_SUCCESS;
    }
    while (signals >= 0) {
        if (is_lent && spare.pid == 0)
            fork_spare();
        int ready = poll(watches, COUNT_OF(watches), idle_limit_ms());
        if (ready == 0)
            return EXIT_SUCCESS;
        if (ready < 0 && errno != EINTR)
            break;
        if (watches[1].revents)
            reap_workers(signals);
        if (watches[0].revents && !obey_daemon()) {
            finish_background_workers();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}

/* Neither the program's wait calls nor its terminal's signals are to find this process. */
static bool leave_program(void) {
    lending_program = getppid();
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child > 0)
        _exit(EXIT_SUCCESS);
    return child == 0 && setsid() >= 0 && chdir("/") == 0;
}

/* The program is waiting, and the self-test takes as long as a small compile. So the two run side
 * by side, and the worker holds its result back until the test has passed. */
static bool test_beside_first_worker(const struct nvrtc_info *info) {
    SCOPED_BUFFER(problem);
    struct frame first;
    struct self_test_verdict *verdict = worker_expect_verdict();
    if (!verdict || channel_receive(&control, &first) < 0 || first.fd < 0)
        return false;
    spawn_worker(first.id, first.fd);
    fd_close(&first.fd);
    if (!self_test(info, &problem))
        snprintf(verdict->problem, sizeof verdict->problem, "%s", buffer_text(&problem));
    verdict->is_known = true;
    return true;
}

int main(int argc, char **argv) {
    is_lent = argc == BUILTINS_PATH + 1;
    if (argc != BUILTINS_PATH && !is_lent) {
        fputs("kcached-compile is a part of kcached, which starts it\n", stderr);
        return 2;
    }
    close_fds_from(COMPILER_CONTROL_FD + 1);
    if (is_lent && !leave_program())
        return EXIT_FAILURE;
    channel_init(&control, COMPILER_CONTROL_FD, 0, true);
    memory_limit = strtoull(argv[MEMORY_LIMIT], NULL, 10);
    heap_keep_freed_memory();
    tzset();

    SCOPED_BUFFER(problem);
    struct nvrtc_info *info = nvrtc_load(argv[NVRTC_PATH], argv[BUILTINS_PATH], &problem);
    if (!info || (!is_lent && !self_test(info, &problem))) {
        channel_send(
            &control, MESSAGE_ERROR, 0, &error_schema,
            &(struct error_message){.code = FAILURE_TOOLKIT, .message = buffer_span(&problem)});
        return EXIT_FAILURE;
    }
    toolkit_advice_prepare(argv[NVRTC_PATH], info->version);
    jitlink_load(argv[LINKER_PATH], argv[DEVICE_RUNTIME_PATH], &info->build_id);
    /* A program would wait for a test of PCHs. If its NVRTC cannot make one, the daemon finds out.
     */
    bool has_pch =
        is_lent ? info->has_pch && pch_memory_reserve(true) : self_test_pch(info, &problem);
    struct ready_message ready = {span_text(KCACHE_RELEASE),
                                  span_text(info->version),
                                  buffer_span(&info->build_id),
                                  buffer_span(&info->archs),
                                  has_pch,
                                  buffer_span(&problem)};
    if (channel_send(&control, SERVER_READY, 0, &ready_schema, &ready) < 0 ||
        (is_lent && !test_beside_first_worker(info)))
        return EXIT_FAILURE;
    heap_retire_free_memory();
    if (!is_lent)
        priority_let_others_wake();
    return serve();
}
