#include "client/lib/nvcc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lib/base/deadline.h"
#include "client/lib/base/interrupt.h"
#include "util/vector.h"

enum { POLL_MS = 2, CLEANUP_MS = 500 };

typedef VECTOR(const char *) string_vector;

static bool is_overridden(const char *variable, struct span overrides) {
    wire_for_each (override, overrides) {
        if (strncmp(variable, override.data, strcspn(override.data, "=") + 1) == 0)
            return true;
    }
    return false;
}

static void list_environment(struct span overrides, string_vector *environment) {
    for (char **variable = environ; variable && *variable; variable++) {
        if (!is_overridden(*variable, overrides))
            vector_push(environment, *variable);
    }
    wire_for_each (override, overrides)
        vector_push(environment, override.data);
    vector_push(environment, NULL);
}

/* nvcc waits for its own children, which fails if it inherits an ignored SIGCHLD. If we may have
 * to end it, it gets a process group, so that all of it can be ended. Otherwise it stays in ours,
 * where the terminal's signals reach it. */
static void set_attributes(posix_spawnattr_t *attributes, bool may_be_ended) {
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGTERM);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                 (may_be_ended ? POSIX_SPAWN_SETPGROUP : 0)));
}

static int spawn(const struct process *process, pid_t *pid) {
    CLEANUP(vector_free) string_vector arguments = {0};
    CLEANUP(vector_free) string_vector environment = {0};
    wire_for_each (word, process->words)
        vector_push(&arguments, word.data);
    list_environment(process->variables, &environment);
    if (!vector_push(&arguments, NULL) || arguments.failed || environment.failed)
        return -ENOMEM;

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    set_attributes(&attributes, process->deadline != NO_DEADLINE || interrupt_has_check());
    int error = ENOMEM;
    if (!posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
        !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, process->log_path,
                                          O_WRONLY | O_CREAT | O_TRUNC, 0600) &&
        !posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO))
        error = posix_spawn(pid, arguments.items[0], &actions, &attributes,
                            (char *const *)arguments.items, (char *const *)environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}

/* Returns 0 once the program has ended, or else -ETIMEDOUT or -EINTR. */
static int await_exit(pid_t pid, uint64_t deadline, int *status) {
    int flags = deadline == NO_DEADLINE && !interrupt_has_check() ? 0 : WNOHANG;
    for (;;) {
        pid_t ended = waitpid(pid, status, flags);
        if (ended > 0 || (ended < 0 && errno != EINTR))
            return 0;
        if (deadline_remaining_ms(deadline) == 0)
            return -ETIMEDOUT;
        if (interruptible_poll(NULL, deadline_in(POLL_MS)) == -EINTR)
            return -EINTR;
    }
}

static void end_process_group(pid_t pid, int *status) {
    struct interruption suspended = interrupt_suspend();
    kill(-pid, SIGTERM); /* at which nvcc removes its temporary files */
    if (await_exit(pid, deadline_in(CLEANUP_MS), status) < 0) {
        kill(-pid, SIGKILL);
        await_exit(pid, NO_DEADLINE, status);
    }
    interrupt_resume(suspended);
}

int process_run(const struct process *process, int *status) {
    pid_t pid = 0;
    *status = 0;
    if (call_is_interrupted())
        return -EINTR;
    int result = deadline_remaining_ms(process->deadline) == 0 ? -ETIMEDOUT : spawn(process, &pid);
    if (result == 0 && (result = await_exit(pid, process->deadline, status)) < 0)
        end_process_group(pid, status);
    return result;
}
