#include "client/lib/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "proto/io.h"
#include "proto/limits.h"

/* File times advance in ticks, so a file changed this recently could change again unnoticed. */
enum { SETTLING_TIME_S = 2 };

/* No one can set a ctime, so an edit that keeps the size and the mtime still shows. */
struct stamp {
    struct {
        uint32_t device_major, device_minor;
        uint64_t inode;
    } identity;
    uint64_t size;
    int64_t mtime_s, ctime_s;
    uint32_t mtime_ns, ctime_ns;
    uint64_t mount; /* only for a file whose times are whole seconds */
};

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
static bool has_honest_times(const char *path, uint64_t mount) {
    static const uint32_t honest[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                      OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,  EROFS_SUPER_MAGIC_V1};
    static _Atomic uint64_t latest_honest_mount;
    struct statfs system;
    if (mount == latest_honest_mount)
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
    if (stamp->size == 0 || stamp->ctime_s >= now_s - SETTLING_TIME_S)
        return false;
    if (stamp->ctime_ns != 0)
        return true;
    memcpy(&stamp->mount, (const char *)status + MOUNT_ID_OFFSET, sizeof stamp->mount);
    return (status->stx_mask & STATX_UNIQUE_MOUNT) && has_honest_times(path, stamp->mount);
}

static size_t shallowest_absent_directory(struct span path) {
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

static void describe_failure(struct file_record *file, int error) {
    *file = (struct file_record){.state = FILE_FAILED, .error_number = (uint64_t)error};
    if (error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP)
        *file = (struct file_record){.state = FILE_ABSENT};
    else if (error == EACCES || error == EPERM)
        *file = (struct file_record){.state = FILE_UNREADABLE};
    else if (error == EFBIG)
        *file = (struct file_record){.state = FILE_TOO_LARGE};
}

/* `status` becomes that of the file that was read, as it was before the read. */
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

static void describe(struct span path, bool wants_contents, int64_t now_s, struct buffer *files) {
    SCOPED_BUFFER(contents);
    struct file_record file = {0};
    struct statx status;
    struct stamp stamp;
    bool is_unchanged = true;
    /* Looking before opening spares a device or a FIFO the side effects of an open. */
    int error = examine(AT_FDCWD, path.data, 0, &status);
    if (error == 0 && wants_contents && S_ISREG(status.stx_mode))
        error = read_regular(path.data, &status, &contents, &is_unchanged);

    if (error != 0) {
        describe_failure(&file, error);
        if (error == ENOENT && wants_contents)
            file.absent_prefix = shallowest_absent_directory(path);
    } else if (!S_ISREG(status.stx_mode)) {
        file.state = S_ISDIR(status.stx_mode) ? FILE_DIRECTORY : FILE_UNREADABLE;
    } else {
        stamp = stamp_of(&status);
        file.state = FILE_REGULAR;
        file.identity = span_of(&stamp.identity, sizeof stamp.identity);
        file.mtime = (uint64_t)stamp.mtime_s;
        file.contents = buffer_span(&contents);
        if (is_unchanged && make_trustworthy(&stamp, path.data, &status, now_s))
            file.stamp = span_of(&stamp, sizeof stamp);
    }
    wire_list_add_message(files, &file_schema, &file);
}

void files_answer(const struct question_message *question, struct buffer *files) {
    int64_t now_s = time(NULL);
    wire_for_each (path, question->paths) {
        describe(path, question->wants_contents, now_s, files);
        if (files->size > LIMIT_ANSWER_BYTES)
            break;
    }
}
