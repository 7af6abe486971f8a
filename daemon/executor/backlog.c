#include "daemon/executor/backlog.h"

static struct issued *command_at(struct backlog *backlog, uint32_t count) {
    return &backlog->commands[count % BACKLOG_CAPACITY];
}

/* Ignores an impossible count, because a faulty kernel can overwrite the pinned page. */
static uint32_t read_progress(const struct backlog *backlog) {
    uint32_t progress = *backlog->progress;
    return progress - backlog->retired <= backlog_size(backlog) ? progress : backlog->retired;
}

void backlog_add(struct backlog *backlog, struct issued command) {
    pthread_mutex_lock(&backlog->lock);
    *command_at(backlog, backlog->added++) = command;
    pthread_mutex_unlock(&backlog->lock);
}

uint64_t backlog_retire(struct backlog *backlog) {
    uint32_t progress = read_progress(backlog);
    if (progress == backlog->retired)
        return 0;
    pthread_mutex_lock(&backlog->lock);
    backlog->retired = progress;
    pthread_mutex_unlock(&backlog->lock);
    return command_at(backlog, progress - 1)->end;
}

void backlog_extend(struct backlog *backlog, uint64_t end) {
    pthread_mutex_lock(&backlog->lock);
    command_at(backlog, backlog->added - 1)->end = end;
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_list_kernels(struct backlog *backlog, struct buffer *names) {
    bool has_assertions = false;
    pthread_mutex_lock(&backlog->lock);
    for (uint32_t count = read_progress(backlog); count != backlog->added; count++) {
        const struct kernel *kernel = command_at(backlog, count)->kernel;
        if (kernel)
            kernel_list_add(names, span_text(kernel->name));
        has_assertions |= kernel && kernel->asserts;
    }
    pthread_mutex_unlock(&backlog->lock);
    return has_assertions;
}

/* A launch with a deadline has a marker on each side, so it is running once it is the oldest. */
struct issued backlog_find_overdue(struct backlog *backlog, bool *has_deadlines) {
    struct issued overdue = {0};
    pthread_mutex_lock(&backlog->lock);
    uint32_t first = read_progress(backlog);
    for (uint32_t count = first; count != backlog->added; count++)
        *has_deadlines |= command_at(backlog, count)->deadline_ms > 0;
    struct issued *running = command_at(backlog, first);
    if (first != backlog->added && running->deadline_ms > 0) {
        uint64_t now = monotonic_us();
        if (running->first_seen_running_us == 0)
            running->first_seen_running_us = now;
        if (now - running->first_seen_running_us > running->deadline_ms * 1000)
            overdue = *running;
    }
    pthread_mutex_unlock(&backlog->lock);
    return overdue;
}
