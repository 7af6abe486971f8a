#include "daemon/executor/shutdown.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/executor/driver.h"
#include "daemon/executor/gate.h"
#include "daemon/executor/output.h"
#include "daemon/executor/parent.h"
#include "daemon/executor/queue.h"

enum { LAST_WORDS_S = 5, MOST_NAMES = 8 };

void mailbox_close(struct mailbox *mailbox, enum mailbox_state state, const char *reason) {
    if (mailbox->state != MAILBOX_RUNNING)
        return;
    snprintf(mailbox->reason, sizeof mailbox->reason, "%s", reason);
    mailbox->state = state;
}

/* One tenant's part in the ending. */
struct share {
    struct buffer names; /* list of its kernels in flight, each once */
    bool is_at_work, may_have_text;
};

static struct share share_of(struct session *session) {
    struct share share = {.may_have_text = session->printing_queues > 0};
    SCOPED_BUFFER(kernels);
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        if (session->queues[slot]) {
            share.is_at_work |= session->queues[slot]->is_at_work;
            backlog_list_kernels(&session->queues[slot]->backlog, &kernels);
        }
    }
    for (size_t at = 0; at < kernels.size; at += sizeof(void *)) {
        const struct kernel *kernel = *(const struct kernel **)(kernels.data + at);
        share.may_have_text |= kernel->instance->asserts;
        if (!wire_list_has(buffer_span(&share.names), span_text(kernel->name)))
            wire_list_add(&share.names, span_text(kernel->name));
    }
    return share;
}

static void add_names(struct buffer *list, struct span names) {
    wire_for_each (name, names) {
        if (!wire_list_has(buffer_span(list), name))
            wire_list_add(list, name);
    }
}

static void append_names(struct buffer *out, const char *title, struct span names) {
    size_t count = 0;
    wire_for_each (name, names) {
        if (count++ < MOST_NAMES)
            buffer_printf(out, "%s%.80s", count == 1 ? title : ", ", name.data);
    }
    if (count > MOST_NAMES)
        buffer_printf(out, " and %zu more", count - MOST_NAMES);
}

static void tell_session(struct session *session, const struct share *shares, size_t count,
                         size_t own, const char *cause) {
    SCOPED_BUFFER(reason);
    SCOPED_BUFFER(others);
    for (size_t i = 0; i < count; i++) {
        if (i != own)
            add_names(&others, buffer_span(&shares[i].names));
    }
    buffer_append_text(&reason, cause);
    append_names(&reason, "; in flight: ", buffer_span(&shares[own].names));
    append_names(&reason, "; in flight for this user's other clients: ", buffer_span(&others));
    mailbox_close(session->mailbox, MAILBOX_FAILED, buffer_text(&reason));
}

/* The registry's lock is held, and never given back: other threads that end stop at it. */
_Noreturn static void end(struct list *sessions, const char *cause, bool is_fault) {
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(all_names);
    size_t count = list_count(sessions), index = 0;
    struct share *shares = must_alloc((count + 1) * sizeof *shares);
    alarm(LAST_WORDS_S);
    list_for_each (item, sessions)
        shares[index++] = share_of(SESSION_OF(item));
    output_collect(&text);
    index = 0;
    list_for_each (item, sessions) {
        struct session *session = SESSION_OF(item);
        session->mailbox->last_words = session->output_written;
        if (shares[index].may_have_text)
            output_give(session, buffer_span(&text));
        if (is_fault || shares[index].is_at_work)
            tell_session(session, shares, count, index, cause);
        else
            mailbox_close(session->mailbox, MAILBOX_RETIRED, cause);
        for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
            if (session->queues[slot])
                ring_wake_client(session->queues[slot]->memory);
        }
        add_names(&all_names, buffer_span(&shares[index++].names));
    }
    text.size = 0;
    buffer_append_text(&text, cause);
    append_names(&text, "; in flight: ", buffer_span(&all_names));
    parent_tell_error(EXECUTOR_ENDING, is_fault ? FAILURE_FAULT : FAILURE_NONE, buffer_text(&text));
    _exit(is_fault ? EXIT_FAILURE : EXIT_SUCCESS);
}

void end_for_fault(int result) {
    SCOPED_BUFFER(cause);
    alarm(LAST_WORDS_S);
    gate_seal(0);
    struct list *sessions = registry_lock();
    cuda.cuCtxSynchronize(); /* writes out what was printed, and a failed assertion */
    buffer_append_text(&cause, "a kernel faulted: ");
    driver_describe(result, &cause);
    end(sessions, buffer_text(&cause), true);
}

void end_for_deadline(struct list *sessions, const struct issued *overdue) {
    gate_seal(0);
    end(sessions,
        must_format("%.200s ran past its deadline of %" PRIu64 " ms", overdue->kernel->name,
                    overdue->deadline_ms),
        true);
}

void end_by_retiring(const char *cause, uint64_t patience_us) {
    gate_seal(patience_us);
    end(registry_lock(), cause, false);
}
