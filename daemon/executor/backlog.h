/*
 * The commands that a queue has given the GPU and that are not known to be finished. After a run of
 * them the queue adds a marker, which has the GPU write their count to `progress`. So progress is
 * read with no call to the driver, also when that is stuck or the context has faulted.
 *
 * One thread changes a backlog. Others may ask what is running.
 */
#pragma once

#include "daemon/executor/instance.h"

/* With their markers these stay below the depth at which the driver blocks a launch, near 1,020. */
enum { BACKLOG_CAPACITY = 256 };

struct issued {
    uint64_t end;                /* the ring's position after it */
    const struct kernel *kernel; /* if it is a launch */
    uint64_t deadline_ms;        /* how long that may run, or 0 */
    uint64_t first_seen_running_us;
};

struct backlog {
    pthread_mutex_t lock;
    _Atomic uint32_t *progress;
    uint32_t added, marked, retired; /* counts that wrap */
    struct issued commands[BACKLOG_CAPACITY];
};

static inline uint32_t backlog_size(const struct backlog *backlog) {
    return backlog->added - backlog->retired;
}

void backlog_add(struct backlog *backlog, struct issued command);

/* Drops what the GPU has finished. The position after the last of that, or 0 if there is none. */
uint64_t backlog_retire(struct backlog *backlog);

/* For a command that needed no GPU work: it is finished when the last one that did is. */
void backlog_extend(struct backlog *backlog, uint64_t end);

/* Appends the kernels that may be unfinished, as pointers. */
void backlog_list_kernels(struct backlog *backlog, struct buffer *kernels);

/* The launch that is running past its deadline, with no kernel if none is. Sets `*has_deadlines`
 * if any unfinished launch has one. A launch is timed from the first call that finds it running. */
struct issued backlog_find_overdue(struct backlog *backlog, bool *has_deadlines);
