#include "client/cli/run/supervise.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/io.h"

/* A service manager signals one process after another. */
enum { WITNESS_PATIENCE_NS = 20 * 1000 * 1000 };

static pid_t fork_bound(void) {
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

/*
 * A signal does not say whether it went to this process or to its whole group, in which case the
 * child has it already. So a third process, which nobody means to signal, is asked whether it got
 * one.
 */
static pid_t start_witness(int *socket) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t witness = fork_bound();
    if (witness == 0) {
        prctl(PR_SET_NAME, "signal-witness"); /* or killall kcache would look like a group's */
        for (unsigned char number; read(ends[1], &number, 1) == 1;) {
            sigset_t one;
            sigemptyset(&one);
            sigaddset(&one, number);
            bool has_it = sigtimedwait(&one, NULL, &(struct timespec){0, WITNESS_PATIENCE_NS}) > 0;
            send(ends[1], &has_it, 1, MSG_NOSIGNAL);
        }
        _exit(EXIT_SUCCESS);
    }
    fd_close(&ends[1]);
    *socket = ends[0];
    return witness;
}

static bool went_to_group(int witness, int number) {
    bool has_it = false;
    return send(witness, &(unsigned char){(unsigned char)number}, 1, MSG_NOSIGNAL) == 1 &&
           read(witness, &has_it, 1) == 1 && has_it;
}

static int wait_and_pass_signals(pid_t child, int witness, const sigset_t *signals) {
    for (;;) {
        siginfo_t info;
        int status = 0, number = sigwaitinfo(signals, &info);
        if (number == SIGCHLD && waitpid(child, &status, WNOHANG) == child)
            return status;
        if (number <= 0 || number == SIGCHLD)
            continue;
        bool has_it = went_to_group(witness, number) && getpgid(child) == getpgrp();
        if (!has_it && info.si_pid != child)
            kill(child, number);
    }
}

int supervise(int (*body)(char **), char **argument) {
    CLEANUP(fd_close) int to_witness = -1;
    sigset_t signals, before;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP); /* the shell must see this process stop too */
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &signals, &before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork_bound();
    if (child == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(body(argument));
    }
    if (child < 0)
        return -1;
    pid_t witness = start_witness(&to_witness);
    int status = wait_and_pass_signals(child, to_witness, &signals);
    if (witness > 0 && kill(witness, SIGKILL) == 0)
        waitpid(witness, NULL, 0);
    return status;
}

int end_like(int wait_status) {
    sigset_t fatal;
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* or its core would replace the child's */
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(wait_status));
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    return 128 + WTERMSIG(wait_status);
}
