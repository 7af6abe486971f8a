/*
 * Tells whether a toolkit changed since it was read. The kernel queues an event before the change
 * returns, so asking at each request misses no edit that came before it, and costs no idle time.
 */
#pragma once

#include "util/buffer.h"
#include "util/map.h"

struct watch {
    int fd, anchor;
    bool is_partial; /* not every change gives an event, so age counts as one */
    uint64_t started_us;
    struct map routes; /* the folders that links lead into */

    /* A mount gives inotify no event. After each one, these must still be the same files. */
    int mounts;
    struct buffer landmarks; /* list of paths */
    struct buffer identities;
};

/* A descriptor that polls POLLPRI once after each change to the mounts; or -1. */
int mounts_open(void);

void watch_open(struct watch *watch);
void watch_close(struct watch *watch);

/* Watches for changes to a file, or to what a directory holds. */
void watch_contents(struct watch *watch, const char *path);

/* Watches only for names that come to a directory or leave it. */
void watch_names(struct watch *watch, const char *path);

/* Watches for any directory or link on the way to `path` being replaced. */
void watch_route(struct watch *watch, const char *path);

/* The same for the way from a link, in a directory that is watched, to its target. */
void watch_link(struct watch *watch, const char *link);

/* Once this is true, do not ask again. */
bool watch_saw_change(const struct watch *watch);
