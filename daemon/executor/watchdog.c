#include "daemon/executor/watchdog.h"

#include <sys/eventfd.h>

#include "daemon/executor/queue.h"
#include "daemon/executor/shutdown.h"

enum { TICK_MS = 10, ORPHAN_GRACE_US = 1000 * 1000, RETIRE_PATIENCE_US = 100 * 1000 };

static int invalidation_fd = -1;
static atomic_bool is_watching;

int watchdog_start(void) {
    invalidation_fd = eventfd(0, EFD_NONBLOCK);
    return invalidation_fd;
}

void watchdog_wake(void) {
    if (!atomic_exchange(&is_watching, true))
        eventfd_write(invalidation_fd, 1);
}

struct findings {
    bool must_watch;
    bool has_orphans;
    bool would_cost_a_client;
};

static void inspect(struct list *sessions, struct session *session, struct findings *findings) {
    bool is_at_work = false, is_timing = false;
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        struct queue *queue = session->queues[slot];
        if (!queue)
            continue;
        struct issued overdue = backlog_find_overdue(&queue->backlog, &findings->must_watch);
        if (overdue.kernel)
            end_for_deadline(sessions, &overdue);
        is_at_work |= queue->is_at_work;
        is_timing |= queue->is_timing;
    }
    uint64_t left_at_us = session->left_at_us;
    if (left_at_us == 0) {
        findings->would_cost_a_client |=
            is_at_work || is_timing || session->has_heap || session->own_instances > 0;
    } else if (is_at_work) {
        findings->must_watch = true;
        findings->has_orphans |= monotonic_us() - left_at_us > ORPHAN_GRACE_US;
    }
}

int watchdog_check(void) {
    struct findings findings = {0};
    eventfd_read(invalidation_fd, &(eventfd_t){0});
    is_watching = false; /* first, so that what comes during the search rings anew */
    struct list *sessions = registry_lock();
    list_for_each (item, sessions)
        inspect(sessions, SESSION_OF(item), &findings);
    registry_unlock();
    if (findings.has_orphans && !findings.would_cost_a_client)
        end_by_retiring("the executor was replaced, to stop the kernel of a client that is gone",
                        RETIRE_PATIENCE_US);
    if (!findings.must_watch)
        return -1;
    is_watching = true;
    return TICK_MS;
}
