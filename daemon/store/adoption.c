#include "daemon/store/adoption.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "util/alloc.h"
#include "util/io.h"

/* The drop-in gives up on a daemon that is silent for 8 s. */
enum { PATIENCE_US = 4 * 1000 * 1000, LARGEST_STORE = 512 << 20, STEP_BYTES = 1 << 20 };

#define COPIED_MARK "adopted"

static uint64_t size_in(const char *folder, const char *name) {
    char *path = must_format("%s/%s", folder, name);
    uint64_t size = file_size(path);
    free(path);
    return size;
}

/* The copy gets its name only when it is whole. Returns 0 or -errno. */
static int copy_file(const char *old_folder, int folder, const char *name, uint64_t deadline_us) {
    char *path = must_format("%s/%s", old_folder, name);
    CLEANUP(fd_close) int from = open(path, O_RDONLY | O_CLOEXEC);
    int result = from < 0 ? -errno : 0;
    free(path);
    unlinkat(folder, name, 0);
    CLEANUP(fd_close)
    int to = openat(folder, "partial", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (ssize_t sent = 1; result == 0 && sent > 0;) {
        sent = sendfile(to, from, NULL, STEP_BYTES);
        result = sent < 0 ? -errno : sent > 0 && monotonic_us() > deadline_us ? -ETIMEDOUT : 0;
    }
    if (result == 0 && renameat(folder, "partial", folder, name) < 0)
        result = -errno;
    unlinkat(folder, "partial", 0);
    return result;
}

/* A daemon that was killed has left its last entries in the WAL. The database comes last, as a WAL
 * without one is ignored. */
static void copy_store(const char *old_folder, int folder) {
    uint64_t deadline_us = monotonic_us() + PATIENCE_US;
    int result = copy_file(old_folder, folder, "store.db-wal", deadline_us);
    if (result == 0 || result == -ENOENT)
        result = copy_file(old_folder, folder, "store.db", deadline_us);
    if (result < 0) {
        log_line(LOG_WARNING, "cannot copy the store in %s: %s", old_folder, strerror(-result));
        return;
    }
    CLEANUP(fd_close) int mark = openat(folder, COPIED_MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    log_line(LOG_INFO, "copied the store in %s, as each new machine will until you delete it",
             old_folder);
}

char *store_adopt(const char *old_folder, const char *folder, uint64_t max_bytes) {
    uint64_t size = size_in(old_folder, "store.db");
    if (size == 0 || directory_create(folder) < 0)
        return NULL;
    size += size_in(old_folder, "store.db-wal");
    /* Daemons create a store under this lock; see store_file.c. */
    CLEANUP(fd_close) int local = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (size <= LARGEST_STORE && size <= max_bytes && flock(local, LOCK_EX) == 0 &&
        faccessat(local, "store.db", F_OK, 0) < 0)
        copy_store(old_folder, local);
    flock(local, LOCK_UN);
    if (faccessat(local, COPIED_MARK, F_OK, 0) == 0)
        return NULL;
    return must_format(
        "the earlier store in %s is not in use, and was not copied; to keep its entries, run "
        "kcache export with that --cache-dir in KCACHED_OPTIONS, then kcache import without, "
        "and delete that folder",
        old_folder);
}
