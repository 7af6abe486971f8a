#include "daemon/base/priority.h"

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static void set_slice(uint64_t slice_ns, uint64_t flags) {
    struct scheduling own = {0};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) < 0)
        return;
    own.flags |= flags;
    own.slice_ns = slice_ns;
    syscall(SYS_sched_setattr, 0, &own, 0);
}

void priority_wake_promptly(void) {
    set_slice(SHORT_SLICE_NS, RESET_ON_FORK);
}

void priority_let_others_wake(void) {
    set_slice(LONG_SLICE_NS, 0);
}
