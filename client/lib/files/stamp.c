#include "client/lib/files/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "proto/limits.h"
#include "util/io.h"

/* File times advance in ticks, so a file changed this recently could change again unnoticed. */
enum { SETTLING_TIME_S = 2 };

/* A network file system must ask its server, as it would for an open. */
static int examine(int fd, const char *path, int flags, struct statx *status) {
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_UNIQUE_MOUNT;
    return statx(fd, path, flags | AT_STATX_FORCE_SYNC, wanted, status) < 0 ? errno : 0;
}

static struct stamp stamp_of(const struct statx *status) {
    return (struct stamp){{status->stx_dev_major, status->stx_dev_minor, status->stx_ino},
                          status->stx_size,
                          status->stx_mtime.tv_sec,
                          status->stx_ctime.tv_sec,
                          status->stx_mtime.tv_nsec,
                          status->stx_ctime.tv_nsec,
                          0};
}

static void take_stamp(struct file_status *file_status, const char *path,
                       const struct statx *status, struct pass *pass) {
    file_status->stamp = stamp_of(status);
    enum trust trust = file_status->stamp.ctime_s < pass->now_s - SETTLING_TIME_S
                           ? trust_in(path, status, &pass->devices)
                           : TRUST_NONE;
    if (trust == TRUST_IN_THIS_MOUNT)
        file_status->stamp.scope = unique_mount_of(status);
    file_status->is_trusted = trust == TRUST_IN_ANY_MOUNT || file_status->stamp.scope != 0;
}

static enum file_state state_after(int error) {
    if (error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP)
        return FILE_ABSENT;
    if (error == EACCES || error == EPERM)
        return FILE_UNREADABLE;
    return error == EFBIG ? FILE_TOO_LARGE : FILE_FAILED;
}

static void describe(struct file_status *file_status, int error, const char *path,
                     const struct statx *status, struct pass *pass) {
    if (error != 0 || !S_ISREG(status->stx_mode)) {
        *file_status = (struct file_status){.error = error,
                                            .state = error ? state_after(error)
                                                     : S_ISDIR(status->stx_mode) ? FILE_DIRECTORY
                                                                                 : FILE_UNREADABLE};
        return;
    }
    *file_status = (struct file_status){.state = FILE_REGULAR};
    take_stamp(file_status, path, status, pass);
}

void sight(struct file_status *file_status, int folder, const char *path, const char *full_path,
           struct pass *pass) {
    struct statx status;
    describe(file_status, examine(folder, path, 0, &status), full_path, &status, pass);
}

void sight_folder(struct file_status *file_status, const char *path, struct pass *pass) {
    struct statx status;
    describe(file_status, examine(AT_FDCWD, path, 0, &status), path, &status, pass);
    if (file_status->state == FILE_DIRECTORY)
        take_stamp(file_status, path, &status, pass);
}

static int read_regular(const char *path, struct statx *status, struct buffer *contents,
                        bool *is_unchanged) {
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int error = fd < 0 ? errno : examine(fd, "", AT_EMPTY_PATH, status);
    if (error != 0 || !S_ISREG(status->stx_mode))
        return error;
    if (status->stx_size > LIMIT_HEADER_BYTES)
        return EFBIG;
    struct statx after;
    error = -fd_read_all(fd, LIMIT_HEADER_BYTES, contents);
    if (error == 0)
        error = examine(fd, "", AT_EMPTY_PATH, &after);
    if (error == 0) {
        struct stamp stamps[] = {stamp_of(status), stamp_of(&after)};
        *is_unchanged = memcmp(&stamps[0], &stamps[1], sizeof stamps[0]) == 0;
    }
    return error;
}

void sight_and_read(struct file_status *file_status, const char *path, struct pass *pass,
                    struct buffer *contents) {
    struct statx status;
    bool is_unchanged = true;
    /* Looking before opening spares a device or a FIFO the side effects of an open. */
    int error = examine(AT_FDCWD, path, 0, &status);
    if (error == 0 && S_ISREG(status.stx_mode))
        error = read_regular(path, &status, contents, &is_unchanged);
    describe(file_status, error, path, &status, pass);
    file_status->is_trusted &= is_unchanged;
    if (file_status->state != FILE_REGULAR)
        contents->size = 0;
}

size_t shallowest_absent_directory(struct span path) {
    SCOPED_BUFFER(prefix);
    struct statx status;
    size_t shallowest = 0;
    buffer_append(&prefix, path);
    for (size_t end = prefix.size; end-- > 1;) {
        if (path.data[end] != '/')
            continue;
        prefix.size = end;
        if (examine(AT_FDCWD, buffer_text(&prefix), 0, &status) != ENOENT)
            break;
        shallowest = end;
    }
    return shallowest;
}
