#include "daemon/toolchain/fork_server.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <uv.h>

#include "daemon/base/descriptors.h"
#include "daemon/base/process.h"
#include "daemon/base/spawn.h"
#include "proto/limits.h"
#include "util/alloc.h"
#include "util/io.h"

struct fork_server {
    uv_process_t process;
    bool has_exited, is_freed;      /* the memory goes when both are true */
    struct endpoint *control;       /* NULL once the server is gone */
    fork_server_started on_started; /* NULL once called */
    void *owner;
    struct list workers;
    struct worker *spare;
    uint32_t last_id;
};

static void report_exit(struct worker *worker, int wait_status) {
    list_remove(&worker->node);
    if (worker->events) {
        worker->events->on_exited(worker->owner, wait_status);
    } else {
        assert(worker->server && worker == worker->server->spare);
        worker->server->spare = NULL;
        worker_free(worker);
    }
}

static void on_worker_frame(void *owner, const struct frame *frame) {
    struct worker *worker = owner;
    if (worker->events)
        worker->events->on_frame(worker->owner, frame);
}

static void on_worker_broken(void *owner, int error) {
    struct worker *worker = owner;
    /* A forked worker that hangs up is dying, and its server will report the wait status. */
    if (!worker->server || (error != -ECONNRESET && error != -EPIPE))
        report_exit(worker, WORKER_LOST);
}

struct worker *worker_await(const struct worker_events *events, void *owner, int *socket) {
    static const struct endpoint_events endpoint_events = {on_worker_frame, on_worker_broken};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct worker *worker = must_alloc(sizeof *worker);
    list_init(&worker->node);
    worker->endpoint =
        endpoint_new(ends[0], LIMIT_REPLY_BYTES - (64 << 10), &endpoint_events, worker);
    worker->events = events;
    worker->owner = owner;
    *socket = ends[1];
    return worker;
}

static struct worker *spawn_worker(struct fork_server *server) {
    CLEANUP(fd_close) int socket = -1;
    struct worker *worker = server->control ? worker_await(NULL, NULL, &socket) : NULL;
    if (!worker)
        return NULL;
    worker->server = server;
    worker->id = ++server->last_id;
    list_append(&server->workers, &worker->node);
    endpoint_send(server->control, SERVER_SPAWN, worker->id, &empty_schema, NULL, socket);
    return worker;
}

struct worker *worker_take(struct fork_server *server, const struct worker_events *events,
                           void *owner) {
    struct worker *worker = server->spare ? server->spare : spawn_worker(server);
    if (!worker)
        return NULL;
    worker->events = events;
    worker->owner = owner;
    server->spare = spawn_worker(server);
    return worker;
}

void worker_free(struct worker *worker) {
    if (!worker)
        return;
    if (worker->server && worker->server->control)
        endpoint_send(worker->server->control, SERVER_KILL, worker->id, &empty_schema, NULL, -1);
    list_remove(&worker->node);
    endpoint_free(worker->endpoint);
    free(worker);
}

static void announce_start(struct fork_server *server, const struct ready_message *ready,
                           const char *problem) {
    fork_server_started on_started = server->on_started;
    server->on_started = NULL;
    if (ready)
        server->spare = spawn_worker(server);
    on_started(server->owner, ready, problem);
}

static void on_greeting(struct fork_server *server, const struct frame *frame) {
    struct ready_message ready;
    struct error_message error;
    if (frame->type == MESSAGE_ERROR && wire_decode(frame->payload, &error_schema, &error) == 0)
        announce_start(server, NULL, error.message.data);
    else if (frame->type == SERVER_READY &&
             wire_decode(frame->payload, &ready_schema, &ready) == 0 &&
             span_is(ready.release, KCACHE_RELEASE))
        announce_start(server, &ready, NULL);
    else
        announce_start(server, NULL, "kcached-compile is from another release; restart kcached");
}

static void on_control_frame(void *owner, const struct frame *frame) {
    struct fork_server *server = owner;
    struct exited_message exited;
    if (server->on_started) {
        on_greeting(server, frame);
        return;
    }
    if (frame->type != SERVER_EXITED || wire_decode(frame->payload, &exited_schema, &exited) < 0)
        return;
    list_for_each (item, &server->workers) {
        struct worker *worker = CONTAINER_OF(item, struct worker, node);
        if (worker->id == frame->id) {
            report_exit(worker, (int)exited.wait_status);
            return;
        }
    }
}

static void on_control_broken(void *owner, int error) {
    (void)error;
    struct fork_server *server = owner;
    endpoint_free(server->control);
    server->control = NULL;
    if (server->on_started) {
        announce_start(server, NULL,
                       "kcached-compile died while loading NVRTC; reinstall the toolkit");
        return;
    }
    /* An event may free the server, but its memory lasts until the loop closes the handle. */
    for (struct list *item; (item = list_pop(&server->workers));)
        report_exit(CONTAINER_OF(item, struct worker, node), WORKER_LOST);
}

static void on_closed(uv_handle_t *handle) {
    free(CONTAINER_OF(handle, struct fork_server, process));
}

static void close_when_done(struct fork_server *server) {
    if (server->has_exited && server->is_freed)
        uv_close((uv_handle_t *)&server->process, on_closed);
}

static void on_process_exit(uv_process_t *process, int64_t status, int signal_number) {
    (void)status;
    (void)signal_number;
    struct fork_server *server = CONTAINER_OF(process, struct fork_server, process);
    server->has_exited = true;
    close_when_done(server);
}

static bool spawn_compiler(struct fork_server *server, const struct toolkit *toolkit,
                           uint64_t memory_limit, int control_end, struct buffer *problem) {
    char *program = helper_path("kcached-compile"), limit[32], *environment[COMPILER_VARIABLES];
    snprintf(limit, sizeof limit, "%" PRIu64, memory_limit);
    compiler_environment(environment);
    /* The process gets no standard error, or a worker could write a user's source to the log. */
    uv_stdio_container_t stdio[COMPILER_CONTROL_FD + 1] = {
        [COMPILER_CONTROL_FD] = {.flags = UV_INHERIT_FD, .data.fd = control_end}};
    char *words[] = {program, limit, toolkit->library, toolkit->linker, toolkit->device_runtime,
                     NULL};
    uv_process_options_t options = {.exit_cb = on_process_exit,
                                    .args = words,
                                    .env = environment,
                                    .stdio_count = COUNT_OF(stdio),
                                    .stdio = stdio};
    bool has_started = spawn_helper(&server->process, options, problem);
    free(program);
    return has_started;
}

struct fork_server *fork_server_start(const struct toolkit *toolkit, uint64_t memory_limit,
                                      fork_server_started on_started, void *owner,
                                      struct buffer *problem) {
    static const struct endpoint_events events = {on_control_frame, on_control_broken};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        int error = errno;
        buffer_printf(problem, "cannot start the compiler: %s", strerror(error));
        advise_on_descriptors(problem, error);
        return NULL;
    }
    struct fork_server *server = must_alloc(sizeof *server);
    server->on_started = on_started;
    server->owner = owner;
    server->control = endpoint_new(ends[0], LIMIT_ANSWER_BYTES, &events, server);
    list_init(&server->workers);
    server->has_exited = !spawn_compiler(server, toolkit, memory_limit, ends[1], problem);
    fd_close(&ends[1]);
    if (!server->has_exited)
        return server;
    fork_server_free(server);
    return NULL;
}

void fork_server_free(struct fork_server *server) {
    if (!server)
        return;
    endpoint_free(server->control);
    server->control = NULL;
    worker_free(server->spare);
    if (!server->has_exited)
        uv_process_kill(&server->process, SIGKILL);
    server->is_freed = true;
    close_when_done(server);
}

bool fork_server_is_alive(const struct fork_server *server) {
    return server->control != NULL;
}
