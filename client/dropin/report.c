#include "client/dropin/report.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "proto/io.h"
#include "proto/places.h"
#include "proto/text.h"

/* A program that never writes to a closed pipe must not die because the drop-in did. */
static void write_without_sigpipe(int fd, struct span bytes) {
    sigset_t pipe_signal, before, pending;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    sigpending(&pending);
    if (fd_write_all(fd, bytes) < 0 && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void report_warning(const char *cause) {
    static atomic_bool has_warned;
    if (environment_value(QUIET_VARIABLE) || atomic_exchange(&has_warned, true))
        return;
    SCOPED_BUFFER(line);
    buffer_append_text(&line, "kcache: warning: compiling without the cache: ");
    text_append_line(&line, span_text(cause));
    buffer_append_text(&line, "\n");
    write_without_sigpipe(STDERR_FILENO, buffer_span(&line));
}

void report_tally(struct tally tally) {
    const char *path = environment_value(TALLY_VARIABLE);
    CLEANUP(fd_close)
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd >= 0)
        fd_write_all(fd, span_of(&tally, sizeof tally));
}
