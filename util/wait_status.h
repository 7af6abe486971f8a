#pragma once

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Returns the child's exit status, or kills this process with the signal that killed the child. */
static inline int exit_like(int wait_status) {
    sigset_t fatal;
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* a core dump would replace the child's */
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(wait_status));
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    return 128 + WTERMSIG(wait_status);
}
