/*
 * The watch log is shared memory in which the watcher, a library that is preloaded into every
 * process of a program run, records what those processes learn of the world. The launcher makes the
 * log, and reads it once they have ended.
 */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "util/fast_hash.h"

#define WATCHER_LIBRARY "libkcache-watcher.so"
#define WATCH_LOG_VARIABLE "KCACHE_WATCH_LOG" /* a path by which the log can be opened */

enum { WATCH_LOG_BYTES = 256 << 20, WATCHED_PIDS = 256 };

enum watch_event {
    /* The text of these is a path, and the mark says what was there. */
    WATCH_READ = 1,
    WATCH_EXECUTE,
    WATCH_LOAD, /* of a shared library */
    WATCH_STAT,
    WATCH_RESOLVE, /* the symbolic links on the way were looked at too */
    WATCH_LIST,
    WATCH_LIBRARY_FOLDER, /* where the dynamic loader looks for libraries */
    WATCH_CREATE,         /* of a file that is sure to be new */
    WATCH_WRITE,          /* or any other change */

    WATCH_VARIABLE,     /* the name of an environment variable that was read */
    WATCH_ARGUMENT,     /* a word of a process's command line */
    WATCH_TRANSLATIONS, /* "FOLDER/DOMAIN", as given to bindtextdomain */
    WATCH_UNREPEATABLE, /* a clause that says what the process did that no manifest can hold */
};

/* Enough of a file's status to tell whether it has changed since. All zero for an absent file. */
struct file_mark {
    uint64_t mode, device, inode, size;
    struct timespec mtime, ctime;
};

static inline struct file_mark file_mark_of(const struct stat *status) {
    return (struct file_mark){status->st_mode,           status->st_dev,  status->st_ino,
                              (uint64_t)status->st_size, status->st_mtim, status->st_ctim};
}

struct watch_record {
    uint32_t size; /* with the text and padding. It is written last, and is 0 until then. */
    uint8_t event;
    uint8_t program; /* the enum program of the process */
    /* A file that changed just before it was read can change again and keep its times. So the
     * watcher hashes such a file. */
    bool has_hash;
    struct key hash;
    struct file_mark mark;
    char text[];
};

struct watch_log {
    /* The launcher sets these. */
    struct file_mark workdir;
    struct file_mark terminals[2]; /* the files that stand in for a terminal as stdout and stderr */

    /* Programs that were started, less those in which the watcher has appeared. */
    atomic_int unwatched;
    atomic_uint pid_count;
    int pids[WATCHED_PIDS]; /* the latest, as a ring */
    _Atomic uint64_t used;  /* bytes of records; more than there is room for if any were lost */
    char records[];
};

enum { WATCH_LOG_ROOM = WATCH_LOG_BYTES - sizeof(struct watch_log) };
