/* Runs a program from inside the library, whose host program has signals and children of its own.
 */
#pragma once

#include "proto/wire.h"

struct process {
    struct span words;     /* list: the program's path, then its arguments */
    struct span variables; /* list of "NAME=value", which override this process's environment */
    const char *log_path;  /* is created, for standard output and standard error */
    uint64_t deadline;
};

/* Returns 0 once the program has ended, or -errno: -ETIMEDOUT if the deadline has ended it, and
 * -EINTR if an interruption has. `status` is waitpid's, or 0 if the host ignores SIGCHLD or has
 * collected the status itself. */
int process_run(const struct process *process, int *status);
