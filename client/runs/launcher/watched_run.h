/*
 * Runs the real program as a child, with the watcher in each of its processes.
 *
 * The program gets its own arguments and environment, but a temporary folder of its own, by which
 * its temporary files are told from its inputs. Its standard output and error are collected, and
 * passed on when it ends, because the daemon may have it stopped and started again.
 */
#pragma once

#include <limits.h>
#include <signal.h>

#include "client/lib/lookup.h"
#include "client/runs/launcher/command.h"
#include "client/runs/watch_log.h"

enum { STREAMS = 2 };

struct watched_run {
    char folder[PATH_MAX]; /* temporary; empty if there is none */
    int log_fd;
    struct watch_log *log;
    int stream_fds[STREAMS];
    sigset_t first_mask; /* signals are held back for as long as the folder exists */

    int wait_status;
    bool was_signalled;
    uint64_t took_us, peak_memory;
    struct buffer streams[STREAMS]; /* what it wrote to standard output and error */
};

/*
 * Waits until the daemon finds memory for the run, and then until the run ends. Returns false, with
 * a clause in `problem`, if the run cannot be set up. Call watched_run_end in either case.
 */
bool watched_run_execute(struct watched_run *run, const struct command *command,
                         struct lease *lease, struct buffer *problem);

/* Removes the run's files, and lets signals in again. `streams` are the caller's to free. */
void watched_run_end(struct watched_run *run);
