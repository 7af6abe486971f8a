#include "daemon/base/priority.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/io.h"

/* On a host that other work keeps busy, a compile still gets a quarter of a core. */
enum { NICENESS = 5, MOST_NICENESS = 19 };

/* Since Linux 6.12, a process that wakes up preempts one that has a longer time slice. */
enum { LONG_SLICE_NS = 8 * 1000 * 1000, SHORT_SLICE_NS = 100 * 1000 };

enum { RESET_ON_FORK = 1 };

struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t niceness;
    uint32_t priority;
    uint64_t slice_ns, deadline, period;
};

void priority_lower(void) {
    struct scheduling own = {0};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) == 0) {
        own.niceness =
            own.niceness + NICENESS < MOST_NICENESS ? own.niceness + NICENESS : MOST_NICENESS;
        own.slice_ns = LONG_SLICE_NS;
        syscall(SYS_sched_setattr, 0, &own, 0);
    }
    /* Where sessions are scheduled as groups, a process's niceness counts only within its own. */
    CLEANUP(fd_close) int group = open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
    if (group >= 0)
        dprintf(group, "%d", NICENESS);
}

void priority_wake_promptly(void) {
    struct scheduling own = {0};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) < 0)
        return;
    own.flags |= RESET_ON_FORK;
    own.slice_ns = SHORT_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &own, 0);
}
