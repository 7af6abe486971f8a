#include "daemon/executor/shutdown.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/executor/gate.h"
#include "daemon/executor/output.h"
#include "daemon/executor/parent.h"

/* SIGALRM ends the process after this long, in case the driver or a socket blocks the shutdown. */
enum { SHUTDOWN_LIMIT_S = 5 };

/* What one session had on the GPU when the shutdown began. */
struct activity {
    struct buffer names; /* of its unfinished kernels */
    bool is_busy, may_have_text;
};

static struct activity activity_of(struct session *session) {
    struct activity activity = {.may_have_text = session->printing_queues > 0};
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        struct queue_state *queue = session->queues[slot];
        if (queue) {
            activity.is_busy |= queue->is_busy;
            activity.may_have_text |= backlog_list_kernels(&queue->backlog, &activity.names);
        }
    }
    return activity;
}

/* Appends the kernels of every activity but `skipped`, which may be NULL. */
static void print_kernels(struct buffer *out, const char *title, const struct activity *activities,
                          size_t count, const struct activity *skipped) {
    SCOPED_BUFFER(names);
    for (size_t i = 0; i < count; i++) {
        if (&activities[i] == skipped)
            continue;
        wire_for_each (name, buffer_span(&activities[i].names))
            kernel_list_add(&names, name);
    }
    kernel_list_print(out, title, buffer_span(&names));
}

/* The caller holds the sessions' lock for good, so a second thread that shuts down blocks on it. */
_Noreturn static void finish(struct list *sessions, const char *cause, bool is_fault) {
    SCOPED_BUFFER(text);
    size_t count = list_count(sessions), index = 0;
    struct activity *activities = must_alloc((count + 1) * sizeof *activities);
    alarm(SHUTDOWN_LIMIT_S);
    list_for_each (item, sessions)
        activities[index++] = activity_of(SESSION_OF(item));
    output_collect(&text);
    index = 0;
    list_for_each (item, sessions) {
        SCOPED_BUFFER(reason);
        struct session *session = SESSION_OF(item);
        const struct activity *own = &activities[index++];
        bool has_failed = is_fault || own->is_busy;
        session->mailbox->final_output = session->output_written;
        if (own->may_have_text)
            output_give(session, buffer_span(&text));
        buffer_append_text(&reason, cause);
        if (has_failed) {
            kernel_list_print(&reason, IN_FLIGHT_TITLE, buffer_span(&own->names));
            print_kernels(&reason, "; in flight for this user's other clients: ", activities, count,
                          own);
        }
        mailbox_close(session->mailbox, has_failed ? MAILBOX_FAILED : MAILBOX_RETIRED,
                      buffer_text(&reason));
        for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
            if (session->queues[slot])
                ring_wake_client(session->queues[slot]->memory);
        }
    }
    text.size = 0;
    buffer_append_text(&text, cause);
    print_kernels(&text, IN_FLIGHT_TITLE, activities, count, NULL);
    parent_report_error(EXECUTOR_ENDING, is_fault ? FAILURE_FAULT : FAILURE_NONE,
                        buffer_text(&text));
    _exit(is_fault ? EXIT_FAILURE : EXIT_SUCCESS);
}

void shutdown_for_fault(int result) {
    SCOPED_BUFFER(cause);
    alarm(SHUTDOWN_LIMIT_S);
    gate_seal(0);
    struct list *sessions = sessions_lock();
    cuda.cuCtxSynchronize(); /* makes the driver write out printed text and failed assertions */
    buffer_append_text(&cause, "a kernel faulted: ");
    driver_describe(result, &cause);
    finish(sessions, buffer_text(&cause), true);
}

void shutdown_for_deadline(struct list *sessions, const struct issued *overdue) {
    gate_seal(0);
    finish(sessions,
           must_format("%.200s ran past its deadline of %" PRIu64 " ms", overdue->kernel->name,
                       overdue->deadline_ms),
           true);
}

void shutdown_retire(const char *cause, uint64_t patience_us) {
    gate_seal(patience_us);
    finish(sessions_lock(), cause, false);
}

/* After a fault, every call on every stream returns the fault's error. */
bool shutdown_if_faulted(void *stream) {
    int result = cuda.cuStreamQuery(stream);
    if (result != 0 && result != CUDA_ERROR_NOT_READY)
        shutdown_for_fault(result);
    return result == 0;
}

bool check_driver_result(int result, const char *action, struct problem *problem) {
    if (result == 0)
        return true;
    shutdown_if_faulted(cuda.own_stream);
    return driver_succeeded(result, action, problem);
}
