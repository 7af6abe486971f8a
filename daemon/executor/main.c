/*
 * kcached-exec, the executor: a sandboxed process that owns one CUDA context and runs GPU work for
 * the clients of one user. The daemon starts it and hands it each client's socket; from then on the
 * client and the executor talk directly.
 *
 * The main thread takes the daemon's orders and runs the watchdog. Each client has a session with a
 * thread for its requests (session.h), and each of the client's queues has a thread for its
 * commands (queue.h). One more thread does deferred work. Read gate.h for how they share the
 * driver, and shutdown.h for what happens when a kernel faults.
 */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/base/process.h"
#include "daemon/executor/deferred_work.h"
#include "daemon/executor/output.h"
#include "daemon/executor/queue.h"
#include "daemon/executor/sandbox.h"
#include "daemon/executor/session_requests.h"
#include "daemon/executor/shutdown.h"
#include "daemon/executor/slabs.h"
#include "daemon/executor/watchdog.h"

enum { WATCH_ORDERS, WATCH_SIGNALS, WATCH_DOG, WATCHES };

_Noreturn static void retire(void) {
    enum { PATIENCE_US = 2000 * 1000 };
    shutdown_retire("kcached was stopped or restarted", PATIENCE_US);
}

static void restock(void) {
    queues_restock();
    slabs_restock();
}

/* A service manager signals every process of the service, and the executor must retire cleanly. */
static int take_over_signals(void) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    return signalfd(-1, &stops, 0);
}

static bool start(const struct frame *frame, struct problem *problem) {
    if (frame->type != EXECUTOR_SETUP || wire_decode(frame->payload, &setup_schema, &setup) < 0 ||
        !span_is(setup.release, KCACHE_RELEASE))
        return REFUSE(problem, FAILURE_PROTOCOL,
                      "kcached-exec is from another release; restart kcached");
    if (!driver_start((unsigned)setup.gpu_index, setup.gpu_uuid, problem) ||
        !charges_start(frame->fd, problem) || !slabs_start(problem) || !streams_start(problem) ||
        !output_start(problem))
        return false;
    if (!executor_sandbox_enter())
        return REFUSE(
            problem, FAILURE_DRIVER,
            "the executor cannot enter its sandbox; the kernel must allow seccomp filters");
    restock();
    return deferred_work_start(restock, problem);
}

static void take_orders(struct channel *orders) {
    struct frame frame;
    int result = channel_fill(orders);
    while (result >= 0 && (result = channel_next(orders, &frame)) > 0) {
        if (frame.type == EXECUTOR_ADD_CLIENT)
            session_start(frame.id, frame.fd);
    }
    if (result < 0)
        retire();
}

int main(void) {
    struct channel orders;
    struct frame first;
    struct problem problem;
    close_fds_from(EXECUTOR_REPORTS_FD + 1);
    struct pollfd watches[WATCHES] = {[WATCH_ORDERS] = {EXECUTOR_ORDERS_FD, POLLIN, 0},
                                      [WATCH_SIGNALS] = {take_over_signals(), POLLIN, 0},
                                      [WATCH_DOG] = {watchdog_start(), POLLIN, 0}};
    channel_init(&orders, EXECUTOR_ORDERS_FD, LIMIT_ANSWER_BYTES, true);
    if (watches[WATCH_SIGNALS].fd < 0 || watches[WATCH_DOG].fd < 0 ||
        channel_receive(&orders, &first) < 0) {
        fputs("kcached-exec is a helper that only kcached can start\n", stderr);
        _exit(EXIT_FAILURE);
    }
    if (!start(&first, &problem)) {
        parent_report_error(MESSAGE_ERROR, problem.code, problem.text);
        _exit(EXIT_FAILURE);
    }
    fd_close(&first.fd);
    parent_report(EXECUTOR_READY, 0);
    for (;;) {
        poll(watches, WATCHES, watchdog_check());
        if (watches[WATCH_SIGNALS].revents)
            retire();
        if (watches[WATCH_ORDERS].revents)
            take_orders(&orders);
    }
}
