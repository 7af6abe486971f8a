#include "client/lib/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "proto/io.h"
#include "proto/limits.h"

/* File times advance in ticks, so a file changed this recently could change again unnoticed. */
enum { SETTLING_TIME_S = 2 };

/* Linux 6.8's: an id that no other mount has had since the boot. Older headers lack its field too.
 */
enum { STATX_UNIQUE_MOUNT = 0x4000, MOUNT_ID_OFFSET = 0x90 };

/* A network file system must ask its server, as it would for an open. */
static int examine(int fd, const char *path, int flags, struct statx *status) {
    return statx(fd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_UNIQUE_MOUNT,
                 status) < 0
               ? errno
               : 0;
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

/* Those whose files cannot change, or do so only with a new ctime. FAT and FUSE promise neither. */
static bool has_honest_times(const char *path, const struct statx *status) {
    static const uint32_t honest[] = {EXT4_SUPER_MAGIC,    XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                      TMPFS_MAGIC,         OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,
                                      EROFS_SUPER_MAGIC_V1};
    static _Atomic uint64_t latest_honest_mount;
    struct statfs system;
    uint64_t mount = 0;
    if (status->stx_mask & STATX_UNIQUE_MOUNT)
        memcpy(&mount, (const char *)status + MOUNT_ID_OFFSET, sizeof mount);
    if (mount != 0 && mount == latest_honest_mount)
        return true;
    for (size_t i = statfs(path, &system) == 0 ? 0 : COUNT_OF(honest); i < COUNT_OF(honest); i++) {
        if ((uint32_t)system.f_type == honest[i]) {
            latest_honest_mount = mount;
            return true;
        }
    }
    return false;
}

/* Images have whole seconds, often the same in every build, so there a stamp holds only for one
 * mount of one image. /proc has no sizes. */
static bool make_trustworthy(struct stamp *stamp, const char *path, const struct statx *status,
                             int64_t now_s) {
    if (stamp->ctime_s >= now_s - SETTLING_TIME_S)
        return false;
    if (stamp->ctime_ns != 0)
        return stamp->size > 0 || has_honest_times(path, status);
    memcpy(&stamp->scope, (const char *)status + MOUNT_ID_OFFSET, sizeof stamp->scope);
    return (status->stx_mask & STATX_UNIQUE_MOUNT) && has_honest_times(path, status);
}

static enum file_state state_after(int error) {
    if (error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP)
        return FILE_ABSENT;
    if (error == EACCES || error == EPERM)
        return FILE_UNREADABLE;
    return error == EFBIG ? FILE_TOO_LARGE : FILE_FAILED;
}

static void describe(struct sighting *sighting, int error, const char *path,
                     const struct statx *status, int64_t now_s) {
    if (error != 0 || !S_ISREG(status->stx_mode)) {
        *sighting = (struct sighting){.error = error,
                                      .state = error                       ? state_after(error)
                                               : S_ISDIR(status->stx_mode) ? FILE_DIRECTORY
                                                                           : FILE_UNREADABLE};
        return;
    }
    *sighting = (struct sighting){.state = FILE_REGULAR, .stamp = stamp_of(status)};
    sighting->is_trusted = make_trustworthy(&sighting->stamp, path, status, now_s);
}

void sight(struct sighting *sighting, int folder, const char *path, const char *full_path,
           int64_t now_s) {
    struct statx status;
    describe(sighting, examine(folder, path, 0, &status), full_path, &status, now_s);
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

void sight_and_read(struct sighting *sighting, const char *path, int64_t now_s,
                    struct buffer *contents) {
    struct statx status;
    bool is_unchanged = true;
    /* Looking before opening spares a device or a FIFO the side effects of an open. */
    int error = examine(AT_FDCWD, path, 0, &status);
    if (error == 0 && S_ISREG(status.stx_mode))
        error = read_regular(path, &status, contents, &is_unchanged);
    describe(sighting, error, path, &status, now_s);
    sighting->is_trusted &= is_unchanged;
    if (sighting->state != FILE_REGULAR)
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
