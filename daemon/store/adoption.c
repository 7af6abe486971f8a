#include "daemon/store/adoption.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/log.h"
#include "util/alloc.h"
#include "util/io.h"

/* The copy gets its name only when it is whole. Returns 0 or -errno. */
static int copy_file(const char *old_folder, const char *folder, const char *name) {
    char *from = must_format("%s/%s", old_folder, name), *to = must_format("%s/%s", folder, name),
         *partial = must_format("%s/partial-copy", folder);
    uv_fs_t request;
    unlink(to);
    int result = uv_fs_copyfile(uv_default_loop(), &request, from, partial, 0, NULL);
    uv_fs_req_cleanup(&request);
    if (result == 0 && (chmod(partial, 0600) < 0 || rename(partial, to) < 0))
        result = -errno;
    free(from);
    free(to);
    free(partial);
    return result;
}

static bool has_store(const char *folder) {
    char *path = must_format("%s/store.db", folder);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

void store_adopt(const char *old_folder, const char *folder) {
    if (has_store(folder) || !has_store(old_folder) || directory_create(folder) < 0)
        return;
    /* This is the lock under which daemons create a store; see store_file.c. */
    CLEANUP(fd_close) int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock, LOCK_EX) < 0 || has_store(folder))
        return;
    /* A daemon that was killed has left its last entries in the WAL. The database comes last, as a
     * WAL without one is ignored. */
    int result = copy_file(old_folder, folder, "store.db-wal");
    if (result == 0 || result == -ENOENT)
        result = copy_file(old_folder, folder, "store.db");
    if (result == 0)
        log_line(LOG_INFO,
                 "copied the store in %s, which every new machine will do until you delete it",
                 old_folder);
    else
        log_line(LOG_WARNING,
                 "cannot copy the store in %s to %s: %s; start a daemon on it with --cache-dir, "
                 "and use kcache export",
                 old_folder, folder, strerror(-result));
    flock(lock, LOCK_UN);
}
