#include "client/dropin/nvrtc/local_worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/dropin/locks.h"
#include "client/lib/base/deadline.h"
#include "proto/locations.h"
#include "proto/worker.h"

enum { START_PATIENCE_MS = 60 * 1000 };

static int spawn(const char *program, const struct compiler *compiler, uint64_t memory_limit,
                 int control) {
    char limit[32], *environment[COMPILER_VARIABLES];
    pid_t pid = 0;
    posix_spawn_file_actions_t actions;
    snprintf(limit, sizeof limit, "%" PRIu64, memory_limit);
    compiler_environment(environment);
    const char *arguments[] = {
        program, limit, compiler->path.data, "", "", compiler->builtins_path.data, NULL};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, control, COMPILER_CONTROL_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    int error = posix_spawn(&pid, program, &actions, NULL, (char *const *)arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    /* It forks and exits at once, so the program is left with no child that it did not start. */
    while (error == 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
    return error;
}

static kcache_error *await_greeting(struct channel *control, const struct compiler *compiler) {
    uint64_t deadline = deadline_in(START_PATIENCE_MS);
    struct frame frame;
    struct ready_message ready;
    int result = 0;
    while (result == 0 && (result = channel_next(control, &frame)) == 0) {
        bool is_late = poll(&(struct pollfd){control->socket, POLLIN, 0}, 1,
                            deadline_remaining_ms(deadline)) == 0;
        result = is_late ? -ETIMEDOUT : channel_fill(control);
    }
    if (result < 0)
        return error_new(
            KCACHE_ERROR_TOOLKIT,
            "kcached-compile does not start here; run it by hand to see what it lacks");
    if (frame.type == MESSAGE_ERROR)
        return error_from_message(frame.payload);
    if (frame.type == SERVER_READY && wire_decode(frame.payload, &ready_schema, &ready) == 0 &&
        span_is(ready.release, KCACHE_RELEASE) &&
        span_equal(ready.build_id, buffer_span(&compiler->id)))
        return NULL;
    return error_new(KCACHE_ERROR_TOOLKIT,
                     "NVRTC or kcache was replaced since this program started");
}

static kcache_error *start(struct compiler *compiler, const char *program, uint64_t memory_limit) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_no_descriptors();
    int failure = spawn(program, compiler, memory_limit, ends[1]);
    fd_close(&ends[1]);
    struct connection *lender = connection_new(ends[0]);
    kcache_error *error =
        failure  ? error_new(KCACHE_ERROR_TOOLKIT, "cannot run %s: %s", program, strerror(failure))
        : lender ? await_greeting(&lender->channel, compiler)
                 : error_no_memory();
    if (error)
        connection_free(lender);
    else
        compiler->lender = lender;
    return error;
}

/* The one of a parent process, or one that has died, is dropped. */
static bool tell(struct compiler *compiler, uint16_t type, uint32_t worker, int fd) {
    struct connection *lender = compiler->lender;
    if (lender && connection_is_intact(lender) &&
        channel_queue(&lender->channel, type, worker, &empty_schema, NULL, fd) == 0 &&
        channel_drain(&lender->channel) == 0)
        return true;
    connection_free(lender);
    compiler->lender = NULL;
    return false;
}

kcache_error *lender_begin(struct compiler *compiler, const struct lease_message *lease, int socket,
                           uint32_t *worker) {
    static uint32_t last_worker;
    SCOPED_BUFFER(program);
    Dl_info dropin = {.dli_fname = ""};
    kcache_error *error = NULL;
    dladdr(&last_worker, &dropin);
    if (!program_beside(&program, dropin.dli_fname, "kcached-compile"))
        return error_new(
            KCACHE_ERROR_TOOLKIT,
            "this program's NVRTC is not the daemon's, and kcached-compile is not beside %s",
            dropin.dli_fname);
    lock_take(LOCK_LENDERS);
    uint32_t id = BACKGROUND_WORKER;
    if (!lease->is_for_pch)
        id = *worker = last_worker = last_worker % UINT32_MAX + 1;
    if (!tell(compiler, SERVER_SPAWN, id, socket)) {
        error = start(compiler, buffer_text(&program), lease->memory_limit);
        if (!error && !tell(compiler, SERVER_SPAWN, id, socket))
            error = error_new(KCACHE_ERROR_CRASH, "kcached-compile has died");
    }
    lock_release(LOCK_LENDERS);
    return error;
}

void lender_end(struct compiler *compiler, uint32_t worker) {
    if (worker == 0)
        return;
    lock_take(LOCK_LENDERS);
    tell(compiler, SERVER_KILL, worker, -1);
    lock_release(LOCK_LENDERS);
}
