/*
 * A queue's backlog holds the commands that it has given to the GPU and that are not known to be
 * finished. After a run of commands the queue issues a marker: a stream operation by which the GPU
 * writes the count of commands so far to `progress`, in pinned memory. Progress can therefore be
 * read without calling the driver, even when the driver is stuck or the context has faulted.
 *
 * Only the queue's thread changes a backlog. It takes `lock` to do so, and other threads take
 * `lock` to ask what is running.
 */
#pragma once

#include "daemon/executor/problem.h"

/* With their markers, this many commands stay below the 1,020 or so at which a launch blocks. */
enum { BACKLOG_CAPACITY = 256 };

/* A kernel of a loaded module. It is constant, and lives as long as its instance (instance.h). */
struct kernel {
    const char *name;
    void *function;
    size_t args_size;   /* as the client packs the arguments */
    struct span params; /* list of param_record if the driver uses other offsets, else empty */
    bool prints, asserts, suits_graphs;
};

struct issued {
    uint64_t end;                /* the position in the ring after the command */
    const struct kernel *kernel; /* NULL unless the command is a launch */
    uint64_t deadline_ms;        /* how long the kernel may run, or 0 for no limit */
    uint64_t first_seen_running_us;
};

struct backlog {
    pthread_mutex_t lock;
    _Atomic uint32_t *progress;
    uint32_t added, marked, retired; /* counts of commands, which wrap around */
    struct issued commands[BACKLOG_CAPACITY];
};

static inline uint32_t backlog_size(const struct backlog *backlog) {
    return backlog->added - backlog->retired;
}

void backlog_add(struct backlog *backlog, struct issued command);

/* Drops the commands that the GPU has finished. Returns the last one's `end`, or 0 if none. */
uint64_t backlog_retire(struct backlog *backlog);

/* Moves the newest command's `end` past a later command that needed no work on the GPU. */
void backlog_extend(struct backlog *backlog, uint64_t end);

/* Adds the unfinished kernels to `names` (kernel_list_add). True if any contains an assertion. */
bool backlog_list_kernels(struct backlog *backlog, struct buffer *names);

/* Returns the launch that is past its deadline, or a zeroed struct. Sets `*has_deadlines` if any
 * unfinished launch has a deadline. A launch is timed from the first call that sees it running. */
struct issued backlog_find_overdue(struct backlog *backlog, bool *has_deadlines);
