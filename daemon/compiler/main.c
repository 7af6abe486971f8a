/*
 * kcached-compile is a fork server. It loads and warms NVRTC once, then forks a worker (worker.c)
 * for each job. It never sees a user's data, so a worker's memory holds the data of one job alone.
 *
 * The daemon starts one for its toolkit. The drop-in starts one too, with an extra argument, for
 * the NVRTC that its program has loaded. The drop-in then "lends" workers to the daemon: it passes
 * on a socket from the daemon, the "lease", over which the worker gets its job.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/priority.h"
#include "daemon/base/process.h"
#include "daemon/compiler/diagnostics/toolkit_advice.h"
#include "daemon/compiler/files/pch_memory.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/link/jitlink.h"
#include "daemon/compiler/self_test.h"
#include "daemon/compiler/worker.h"
#include "proto/channel.h"
#include "util/io.h"
#include "util/vector.h"

/* The positions of the arguments. Only the drop-in gives the last. */
enum { MEMORY_LIMIT = 1, NVRTC_PATH, LINKER_PATH, DEVICE_RUNTIME_PATH, BUILTINS_PATH };

/* The drop-in's server holds much memory, so it exits when idle. It exits sooner if the program has
 * adopted it as an orphan, since the program may be waiting for all of its children. */
enum { DROPIN_IDLE_MS = 60 * 1000, ADOPTED_IDLE_MS = 5000, BACKGROUND_TIMEOUT_S = 120 };

struct child {
    pid_t pid;
    uint32_t id;
};

static struct channel control;
static VECTOR(struct child) children;
static uint64_t memory_limit;
static bool is_for_dropin;
static pid_t dropin_program;
static struct self_test_result *dropin_test; /* NULL in the daemon's server */

/* The drop-in does not read the control socket, so it gets no reports. */
static void report_exit(uint32_t id, int wait_status) {
    if (!is_for_dropin)
        channel_send(&control, SERVER_EXITED, id, &exited_schema,
                     &(struct exited_message){(uint64_t)wait_status});
}

/* The daemon asks for a spare worker ahead of time. A lease comes only with its job, so the
 * drop-in's server forks a spare by itself, and hands it the lease later. */
static struct {
    pid_t pid;
    struct channel channel;
} spare;

static void await_lease(void) {
    struct channel server;
    struct frame lease;
    channel_init(&server, COMPILER_CONTROL_FD, 0, true);
    heap_prefault_until_readable(COMPILER_CONTROL_FD);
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
    if (is_for_dropin)
        await_lease();
    worker_run(COMPILER_CONTROL_FD, memory_limit, dropin_test);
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
    struct child child = {is_for_dropin ? hand_to_spare(socket) : fork_worker(socket), id};
    if (child.pid < 0)
        report_exit(id, W_EXITCODE(WORKER_EXIT_BROKEN, 0));
    else
        vector_push(&children, child);
}

/* Searches by `pid`, or by `id` if `pid` is 0. */
static struct child *find_child(pid_t pid, uint32_t id) {
    vector_for_each (child, &children) {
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
        *child = children.items[--children.count];
    }
}

/* Returns false once the daemon, or the drop-in, has closed the control socket. */
static bool handle_requests(void) {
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
    if (!is_for_dropin || children.count > 0)
        return -1;
    return getppid() == dropin_program ? ADOPTED_IDLE_MS : DROPIN_IDLE_MS;
}

/* A short program ends before its PCH is made, and the next program should find that PCH. */
static void finish_background_workers(void) {
    vector_for_each (child, &children) {
        if (child->id != BACKGROUND_WORKER)
            kill(child->pid, SIGKILL);
    }
    signal(SIGALRM, SIG_DFL);
    alarm(BACKGROUND_TIMEOUT_S);
    vector_for_each (child, &children)
        waitpid(child->pid, NULL, 0);
}

static int serve(void) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_SETMASK, &child_signal, NULL);
    int signals = signalfd(-1, &child_signal, SFD_NONBLOCK);
    struct pollfd watches[] = {{control.socket, POLLIN, 0}, {signals, POLLIN, 0}};
    /* A worker may have ended, and requests may have been read, while the self-test ran. */
    raise(SIGCHLD);
    bool is_open = handle_requests();
    while (is_open) {
        if (signals < 0)
            return EXIT_FAILURE;
        if (is_for_dropin && spare.pid == 0)
            fork_spare();
        int ready = poll(watches, COUNT_OF(watches), idle_limit_ms());
        if (ready == 0)
            return EXIT_SUCCESS;
        if (ready < 0 && errno != EINTR)
            return EXIT_FAILURE;
        if (watches[1].revents)
            reap_workers(signals);
        if (watches[0].revents)
            is_open = handle_requests();
    }
    if (is_for_dropin)
        finish_background_workers();
    return EXIT_SUCCESS;
}

/* Detaches, so that neither the program's wait calls nor its terminal's signals find this
 * process. */
static bool detach_from_program(void) {
    dropin_program = getppid();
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
    dropin_test =
        mmap(NULL, sizeof *dropin_test, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (dropin_test == MAP_FAILED || channel_receive(&control, &first) < 0 || first.fd < 0)
        return false;
    spawn_worker(first.id, first.fd);
    fd_close(&first.fd);
    if (!self_test(info, &problem))
        snprintf(dropin_test->problem, sizeof dropin_test->problem, "%s", buffer_text(&problem));
    dropin_test->is_known = true;
    return true;
}

int main(int argc, char **argv) {
    is_for_dropin = argc == BUILTINS_PATH + 1;
    if (argc != BUILTINS_PATH && !is_for_dropin) {
        fputs("kcached-compile is a part of kcached, which starts it\n", stderr);
        return 2;
    }
    close_fds_from(COMPILER_CONTROL_FD + 1);
    if (is_for_dropin && !detach_from_program())
        return EXIT_FAILURE;
    channel_init(&control, COMPILER_CONTROL_FD, 0, true);
    memory_limit = strtoull(argv[MEMORY_LIMIT], NULL, 10);
    heap_keep_freed_memory();
    tzset();

    SCOPED_BUFFER(problem);
    struct nvrtc_info *info = nvrtc_load(argv[NVRTC_PATH], argv[BUILTINS_PATH], &problem);
    if (!info || (!is_for_dropin && !self_test(info, &problem))) {
        channel_send(
            &control, MESSAGE_ERROR, 0, &error_schema,
            &(struct error_message){.code = FAILURE_TOOLKIT, .message = buffer_span(&problem)});
        return EXIT_FAILURE;
    }
    toolkit_advice_prepare(argv[NVRTC_PATH], info->version);
    jitlink_load(argv[LINKER_PATH], argv[DEVICE_RUNTIME_PATH], &info->build_id);
    /* The drop-in's program would wait for a test of PCHs, so the daemon finds out by trying. */
    bool has_pch =
        is_for_dropin ? info->has_pch && pch_memory_reserve(true) : self_test_pch(info, &problem);
    struct ready_message ready = {span_text(KCACHE_RELEASE),
                                  span_text(info->version),
                                  buffer_span(&info->build_id),
                                  buffer_span(&info->archs),
                                  has_pch,
                                  buffer_span(&problem)};
    if (channel_send(&control, SERVER_READY, 0, &ready_schema, &ready) < 0 ||
        (is_for_dropin && !test_beside_first_worker(info)))
        return EXIT_FAILURE;
    heap_retire_free_memory();
    if (!is_for_dropin)
        priority_let_others_wake();
    return serve();
}
