/*
 * The launcher stands in for one program run. Start reading here.
 *
 * The launcher reads the command line (command.h), and asks the daemon for the result (job.h). The
 * daemon checks its entries by asking what the launcher observes (observer.h). On a hit the
 * launcher writes the outputs (outputs.h). On a miss it gets the lease, runs the real program under
 * the watcher (watched_run.h), and makes an entry of what the watcher saw (record_run.h).
 *
 * Whenever it cannot do that, it steps aside: it replaces itself with the real program.
 */
#pragma once

/* `path` is sought on $PATH if it has no slash. Returns the exit status, if it returns at all. */
int launcher_run(const char *path, char **argv);
