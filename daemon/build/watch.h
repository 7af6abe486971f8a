/*
 * Tells whether a toolkit changed since it was read. The kernel queues an event before the change
 * returns, so asking at each request misses no edit that came before it, and costs no idle time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct watch {
    int fd, anchor;
    bool is_partial; /* not every change gives an event, so age counts as one */
    uint64_t started_us;
};

void watch_open(struct watch *watch);
void watch_close(struct watch *watch);

/* Watches for changes to a file, or to what a directory holds. */
void watch_contents(struct watch *watch, const char *path);

/* Watches for any directory or link on the way to `path` being replaced. */
void watch_route(struct watch *watch, const char *path);

bool watch_saw_change(const struct watch *watch);
