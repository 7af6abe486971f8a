/*
 * A watch tells, through inotify, whether a toolkit has changed since it was read. The kernel
 * queues an event before the changing call returns. So to ask at each request misses no earlier
 * edit, and costs nothing while the daemon is idle. A mount gives no inotify event, so after any
 * mount the watch checks that its paths still lead to the same files.
 */
#pragma once

#include "util/map.h"
#include "util/vector.h"

struct watched_file {
    char *path;
    uint64_t device, inode;
};

struct watch {
    int fd, anchor, mounts; /* daemon/base/watch_anchor.h explains the anchor */
    bool is_partial; /* some changes give no event, so the watch reports a change after a minute */
    uint64_t started_us;
    struct map routes; /* the folders that links lead into, whose routes are watched */
    VECTOR(struct watched_file) files;
};

/* Returns a descriptor that polls POLLPRI once after each change to the mounts; or -1. */
int mounts_open(void);

void watch_open(struct watch *watch);
void watch_close(struct watch *watch);

/* Watches for changes to a file, or to what a directory holds. */
void watch_contents(struct watch *watch, const char *path);
/* Watches only for names that come to a directory or leave it. */
void watch_names(struct watch *watch, const char *path);
/* Watches for any directory or link on the way to `path` being replaced. */
void watch_route(struct watch *watch, const char *path);
/* Watches the way from a link to its target. The link's own directory must be watched already. */
void watch_link(struct watch *watch, const char *link);

/* A mount is reported only once, so do not ask again after this has returned true. */
bool watch_saw_change(const struct watch *watch);
