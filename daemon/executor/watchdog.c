#include "daemon/executor/watchdog.h"

#include <sys/eventfd.h>

#include "daemon/executor/shutdown.h"

enum { TICK_MS = 10, ORPHAN_GRACE_US = 1000 * 1000, RETIRE_PATIENCE_US = 100 * 1000 };

static int wake_fd = -1;
static atomic_bool is_watching;

int watchdog_start(void) {
    wake_fd = eventfd(0, EFD_NONBLOCK);
    return wake_fd;
}

void watchdog_wake(void) {
    if (!atomic_exchange(&is_watching, true))
        eventfd_write(wake_fd, 1);
}

struct findings {
    bool must_watch, has_orphans, would_cost_a_client;
};

static void inspect(struct list *sessions, struct session *session, struct findings *findings) {
    bool is_busy = false, is_timing = false;
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        struct queue_state *queue = session->queues[slot];
        if (!queue)
            continue;
        struct issued overdue = backlog_find_overdue(&queue->backlog, &findings->must_watch);
        if (overdue.kernel)
            shutdown_for_deadline(sessions, &overdue);
        is_busy |= queue->is_busy;
        is_timing |= queue->is_timing;
    }
    uint64_t left_at_us = session->left_at_us;
    if (left_at_us == 0) {
        findings->would_cost_a_client |=
            is_busy || is_timing || session->has_heap || session->own_instances > 0;
    } else if (is_busy) {
        findings->must_watch = true;
        findings->has_orphans |= monotonic_us() - left_at_us > ORPHAN_GRACE_US;
    }
}

int watchdog_check(void) {
    struct findings findings = {0};
    eventfd_read(wake_fd, &(eventfd_t){0});
    is_watching = false; /* cleared first, so that a wake during the search is not lost */
    struct list *sessions = sessions_lock();
    list_for_each (item, sessions)
        inspect(sessions, SESSION_OF(item), &findings);
    sessions_unlock();
    if (findings.has_orphans && !findings.would_cost_a_client)
        shutdown_retire("the executor was replaced, to stop the kernel of a client that is gone",
                        RETIRE_PATIENCE_US);
    if (!findings.must_watch)
        return -1;
    is_watching = true;
    return TICK_MS;
}
