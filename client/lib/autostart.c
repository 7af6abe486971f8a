#include "client/lib/autostart.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lib/base/deadline.h"
#include "proto/locations.h"

enum { COMPLAINT_LIMIT = 4096 };

/* The daemon that came with this library, wherever the two were moved to; else PATH's. */
static void find_daemon(struct buffer *path) {
    static const char anchor = 0;
    const char *chosen = environment_value("KCACHE_DAEMON");
    Dl_info library;
    if (!chosen && dladdr(&anchor, &library) && library.dli_fname[0] == '/' &&
        (program_beside(path, library.dli_fname, "kcached") ||
         program_beside(path, library.dli_fname, KCACHE_BINDIR_FROM_LIBDIR "/kcached") ||
         program_beside(path, library.dli_fname, KCACHE_BINDIR_FROM_HELPERS "/kcached")))
        return;
    if (!chosen && program_beside(path, "/proc/self/exe", "kcached"))
        return;
    if (!chosen)
        chosen = access(KCACHE_BINDIR "/kcached", X_OK) == 0 ? KCACHE_BINDIR "/kcached" : "kcached";
    path->size = 0;
    buffer_append_text(path, chosen);
}

static int spawn(pid_t *pid, const char *program, const char *socket_path, int complaints) {
    const char *idle = environment_value("KCACHE_IDLE_EXIT");
    const char *arguments[] = {program,       "--detach",          "--socket", socket_path,
                               "--idle-exit", idle ? idle : "600", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    int error = posix_spawnp(pid, program, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* The daemon closes standard error once it listens. False if the deadline came first. */
static bool collect_complaint(int reader, uint64_t deadline, struct buffer *complaint) {
    while (complaint->size < COMPLAINT_LIMIT) {
        char bytes[256];
        int ready = poll(&(struct pollfd){reader, POLLIN, 0}, 1, deadline_remaining_ms(deadline));
        ssize_t count = ready > 0 ? read(reader, bytes, sizeof bytes) : -1;
        if (ready == 0)
            return false;
        if (count == 0 || (count < 0 && errno != EINTR))
            break;
        buffer_append(complaint, span_of(bytes, count > 0 ? (size_t)count : 0));
    }
    return true;
}

kcache_error *autostart_daemon(const char *socket_path, uint64_t deadline) {
    SCOPED_BUFFER(program);
    SCOPED_BUFFER(complaint);
    int ends[2] = {-1, -1};
    pid_t pid = 0;
    find_daemon(&program);
    int error = pipe2(ends, O_CLOEXEC) < 0
                    ? errno
                    : spawn(&pid, buffer_text(&program), socket_path, ends[1]);
    CLEANUP(fd_close) int reader = ends[0];
    fd_close(&ends[1]);
    if (error != 0)
        return error_new(KCACHE_ERROR_NO_DAEMON,
                         "no daemon is running, and %s cannot be started: %s; install kcache, or "
                         "set KCACHE_DAEMON to kcached's path",
                         buffer_text(&program), strerror(error));

    if (!collect_complaint(reader, deadline, &complaint) && waitpid(pid, NULL, WNOHANG) == 0)
        kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
    if (complaint.size == 0)
        return NULL;
    struct span text = buffer_span(&complaint), first_line = span_cut(&text, '\n');
    return error_new(KCACHE_ERROR_NO_DAEMON, "no daemon is running, and none would start: %.*s",
                     SPAN_FORMAT(first_line));
}
