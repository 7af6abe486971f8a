#include "daemon/launch/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <uv.h>

#include "daemon/base/endpoint.h"
#include "daemon/base/process.h"
#include "daemon/base/spawn.h"
#include "daemon/base/timer.h"
#include "proto/locations.h"
#include "util/alloc.h"

/* A driver that is not in persistence mode takes seconds for each GPU. */
enum { START_PATIENCE_MS = 120 * 1000, END_PATIENCE_MS = 5000, REPORT_BYTES = 16 << 10 };

struct child {
    uv_process_t process;
    struct endpoint *orders, *reports; /* NULL once closed */
    struct timer *killer;
    const struct child_events *events;
    void *owner;
    bool is_ready, is_ending, has_exited;
    int exit_status, exit_signal;
    uint64_t failure;
    char *end_reason;
};

static void on_closed(uv_handle_t *handle) {
    struct child *child = CONTAINER_OF(handle, struct child, process);
    free(child->end_reason);
    free(child);
}

static void child_free(struct child *child) {
    endpoint_free(child->orders);
    endpoint_free(child->reports);
    timer_free(child->killer);
    uv_close((uv_handle_t *)&child->process, on_closed);
}

/* Waits for both the process's exit and the end of its reports, which come in either order. */
static void finish_if_gone(struct child *child) {
    if (!child->has_exited || child->reports)
        return;
    if (!child->end_reason) {
        child->failure = child->is_ready ? FAILURE_FAULT : FAILURE_DRIVER;
        child->end_reason =
            child->exit_signal
                ? must_format("the executor died: %s", strsignal(child->exit_signal))
                : must_format("the executor died with status %d", child->exit_status);
    }
    enum child_end how = !child->is_ready ? CHILD_NEVER_STARTED
                         : child->failure ? CHILD_FAULTED
                                          : CHILD_RETIRED;
    child->events->ended(
        child->owner, how,
        &(struct error_message){.code = child->failure, .message = span_text(child->end_reason)});
    child_free(child);
}

static void on_exit_of_process(uv_process_t *process, int64_t status, int signal_number) {
    struct child *child = CONTAINER_OF(process, struct child, process);
    child->has_exited = true;
    child->exit_status = (int)status;
    child->exit_signal = signal_number;
    finish_if_gone(child);
}

static void kill_process(void *owner) {
    struct child *child = owner;
    if (!child->has_exited)
        uv_process_kill(&child->process, SIGKILL);
}

void child_retire(struct child *child) {
    if (child->is_ending)
        return;
    child->is_ending = true;
    endpoint_free(child->orders);
    child->orders = NULL;
    timer_start(child->killer, child->is_ready ? END_PATIENCE_MS : 0);
    child->events->ending(child->owner);
}

static void open_device(struct child *child, struct span payload) {
    struct device_message message;
    bool is_allowed =
        wire_decode(payload, &device_schema, &message) == 0 && is_gpu_device(message.path);
    CLEANUP(fd_close) int fd = is_allowed ? open(message.path.data, O_RDWR | O_CLOEXEC) : -1;
    endpoint_send(child->reports, EXECUTOR_OPEN_DEVICE, 0, &empty_schema, NULL, fd);
}

static void on_report(void *owner, const struct frame *frame) {
    struct child *child = owner;
    struct error_message error;
    if (frame->type == EXECUTOR_READY && !child->is_ready && !child->is_ending) {
        child->is_ready = true;
        timer_stop(child->killer);
        child->events->ready(child->owner);
    } else if (frame->type == EXECUTOR_CLIENT_LEFT) {
        child->events->left(child->owner, frame->id);
    } else if (frame->type == EXECUTOR_OPEN_DEVICE) {
        open_device(child, frame->payload);
    } else {
        if (!child->end_reason && wire_decode(frame->payload, &error_schema, &error) == 0) {
            child->failure = error.code;
            child->end_reason = must_copy(error.message);
        }
        child_retire(child);
    }
}

static void on_reports_broken(void *owner, int error) {
    (void)error;
    struct child *child = owner;
    endpoint_free(child->reports);
    child->reports = NULL;
    child_retire(child);
    finish_if_gone(child);
}

static void on_orders_frame(void *owner, const struct frame *frame) {
    (void)frame;
    child_retire(owner);
}

static void on_orders_broken(void *owner, int error) {
    (void)error;
    child_retire(owner);
}

static bool spawn_executor(struct child *child, char *program, int orders_end, int reports_end,
                           struct buffer *problem) {
    /* The executor must number the GPUs as the probe did, and use MPS as the daemon was told to.
     * The rest of the daemon's environment is withheld from it. */
    static const char *const kept[] = {"LD_LIBRARY_PATH",
                                       "CUDA_VISIBLE_DEVICES",
                                       "CUDA_DEVICE_ORDER",
                                       "CUDA_MPS_PIPE_DIRECTORY",
                                       "CUDA_MPS_LOG_DIRECTORY",
                                       "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                                       "CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING",
                                       "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT",
                                       "CUDA_MPS_CLIENT_PRIORITY",
                                       "CUDA_MPS_SM_PARTITION",
                                       NULL};
    char *environment[COUNT_OF(kept)];
    keep_environment(kept, environment);
    uv_stdio_container_t stdio[] = {
        [EXECUTOR_ORDERS_FD] = {.flags = UV_INHERIT_FD, .data.fd = orders_end},
        [EXECUTOR_REPORTS_FD] = {.flags = UV_INHERIT_FD, .data.fd = reports_end}};
    uv_process_options_t options = {
        .exit_cb = on_exit_of_process,
        .args = (char *[]){program, NULL},
        .env = environment,
        .stdio_count = COUNT_OF(stdio),
        .stdio = stdio,
    };
    return spawn_helper(&child->process, options, problem);
}

struct child *child_start(const struct setup_message *setup, int ledger_fd,
                          const struct child_events *events, void *owner, struct buffer *problem) {
    static const struct endpoint_events order_events = {on_orders_frame, on_orders_broken},
                                        report_events = {on_report, on_reports_broken};
    int orders[2] = {-1, -1}, reports[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, orders) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, reports) < 0) {
        buffer_printf(problem, "cannot start an executor: %s", strerror(errno));
        fd_close(&orders[0]);
        fd_close(&orders[1]);
        return NULL;
    }
    struct child *child = must_alloc(sizeof *child);
    *child =
        (struct child){.orders = endpoint_new(orders[0], 0, &order_events, child),
                       .reports = endpoint_new(reports[0], REPORT_BYTES, &report_events, child),
                       .killer = timer_new(kill_process, child),
                       .events = events,
                       .owner = owner};
    char *program = helper_path("kcached-exec");
    bool has_started = spawn_executor(child, program, orders[1], reports[1], problem);
    fd_close(&orders[1]);
    fd_close(&reports[1]);
    free(program);
    if (!has_started) {
        child_free(child);
        return NULL;
    }
    endpoint_send(child->orders, EXECUTOR_SETUP, 0, &setup_schema, setup, ledger_fd);
    timer_start(child->killer, START_PATIENCE_MS);
    return child;
}

pid_t child_pid(const struct child *child) {
    return child->process.pid;
}

int child_add_client(struct child *child, uint32_t row) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    endpoint_send(child->orders, EXECUTOR_ADD_CLIENT, row, &empty_schema, NULL, ends[1]);
    fd_close(&ends[1]);
    return ends[0];
}
