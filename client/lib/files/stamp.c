#include "client/lib/files/stamp.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "proto/limits.h"
#include "util/fast_hash.h"
#include "util/file_systems.h"
#include "util/io.h"
#include "util/vector.h"

/* File times advance in ticks, so a file changed this recently could change again unnoticed. */
enum { SETTLING_TIME_S = 2 };

/* FORCE_SYNC makes a network file system ask its server, as open would. */
int stamp_statx(int fd, const char *path, int flags, struct statx *info) {
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_UNIQUE_MOUNT;
    return statx(fd, path, flags | AT_STATX_FORCE_SYNC, wanted, info) < 0 ? errno : 0;
}

static struct stamp stamp_of(const struct statx *info) {
    return (struct stamp){{info->stx_dev_major, info->stx_dev_minor, info->stx_ino},
                          info->stx_size,
                          info->stx_mtime.tv_sec,
                          info->stx_ctime.tv_sec,
                          info->stx_mtime.tv_nsec,
                          info->stx_ctime.tv_nsec,
                          0};
}

static void take_stamp(struct file_status *status, const char *path, const struct statx *info,
                       struct stat_pass *pass) {
    status->stamp = stamp_of(info);
    enum trust trust = status->stamp.ctime_s < pass->now_s - SETTLING_TIME_S
                           ? trust_in(path, info, &pass->devices)
                           : TRUST_NONE;
    if (trust == TRUST_IN_THIS_MOUNT)
        status->stamp.scope = unique_mount_of(info);
    status->is_trusted = trust == TRUST_IN_ANY_MOUNT || status->stamp.scope != 0;
}

static enum file_state state_after(int error) {
    if (error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP)
        return FILE_ABSENT;
    if (error == EACCES || error == EPERM)
        return FILE_UNREADABLE;
    return error == EFBIG ? FILE_TOO_LARGE : FILE_FAILED;
}

void file_status_describe(struct file_status *status, int error, const char *path,
                          const struct statx *info, struct stat_pass *pass) {
    enum file_state state = error                     ? state_after(error)
                            : S_ISREG(info->stx_mode) ? FILE_REGULAR
                            : S_ISDIR(info->stx_mode) ? FILE_DIRECTORY
                                                      : FILE_UNREADABLE;
    *status = (struct file_status){.state = state, .error = error};
    if (state == FILE_REGULAR)
        take_stamp(status, path, info, pass);
}

void file_status_get(struct file_status *status, int folder, const char *path,
                     const char *full_path, struct stat_pass *pass) {
    struct statx info;
    file_status_describe(status, stamp_statx(folder, path, 0, &info), full_path, &info, pass);
}

static int read_regular(const char *path, struct statx *info, struct buffer *contents,
                        bool *is_unchanged) {
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int error = fd < 0 ? errno : stamp_statx(fd, "", AT_EMPTY_PATH, info);
    if (error != 0 || !S_ISREG(info->stx_mode))
        return error;
    if (info->stx_size > LIMIT_HEADER_BYTES)
        return EFBIG;
    struct statx after;
    error = -fd_read_all(fd, LIMIT_HEADER_BYTES, contents);
    if (error == 0)
        error = stamp_statx(fd, "", AT_EMPTY_PATH, &after);
    if (error == 0) {
        struct stamp stamps[] = {stamp_of(info), stamp_of(&after)};
        *is_unchanged = memcmp(&stamps[0], &stamps[1], sizeof stamps[0]) == 0;
    }
    return error;
}

void file_status_read(struct file_status *status, const char *path, struct stat_pass *pass,
                      struct buffer *contents) {
    struct statx info;
    bool is_unchanged = true;
    /* Only a regular file is opened, as opening a device or a FIFO has side effects. */
    int error = stamp_statx(AT_FDCWD, path, 0, &info);
    if (error == 0 && S_ISREG(info.stx_mode))
        error = read_regular(path, &info, contents, &is_unchanged);
    file_status_describe(status, error, path, &info, pass);
    status->is_trusted &= is_unchanged;
    if (status->state != FILE_REGULAR)
        contents->size = 0;
}

size_t shallowest_absent_directory(struct span path) {
    SCOPED_BUFFER(prefix);
    struct statx info;
    size_t shallowest = 0;
    buffer_append(&prefix, path);
    for (size_t end = prefix.size; end-- > 1;) {
        if (path.data[end] != '/')
            continue;
        prefix.size = end;
        if (stamp_statx(AT_FDCWD, buffer_text(&prefix), 0, &info) != ENOENT)
            break;
        shallowest = end;
    }
    return shallowest;
}

static bool is_of_kind(const struct dirent *item, struct span kind, struct buffer *scratch) {
    if (kind.size == 0)
        return item->d_type == DT_DIR || item->d_type == DT_LNK || item->d_type == DT_UNKNOWN;
    scratch->size = 0;
    listing_append_kind(scratch, span_text(item->d_name));
    return span_equal(buffer_span(scratch), kind);
}

/* Appends each name with a NUL after it. False if the folder cannot be read whole. */
static bool collect_names(DIR *folder, struct span kind, struct buffer *names) {
    SCOPED_BUFFER(scratch);
    for (size_t seen = 0; seen <= LIMIT_LISTED_NAMES; seen++) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (!item)
            return errno == 0 && !scratch.failed && !names->failed;
        if (listing_covers(span_text(item->d_name)) && is_of_kind(item, kind, &scratch))
            listing_append_name(names, span_of(item->d_name, strlen(item->d_name) + 1));
    }
    return false;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The names are sorted, as two copies of a folder must give the same bytes. */
static void append_sorted(struct buffer *contents, struct span names) {
    SCOPED_VECTOR(const char *, sorted);
    while (names.size > 0 && vector_push(&sorted, names.data))
        span_cut(&names, '\0');
    contents->failed |= sorted.failed;
    if (sorted.failed || sorted.count == 0)
        return;
    qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_names);
    vector_for_each (name, &sorted)
        buffer_printf(contents, "%s/", *name);
}

static bool read_names(const char *path, struct span kind, struct buffer *contents) {
    SCOPED_BUFFER(names);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    /* autofs and /proc have names that appear only when they are looked up. */
    struct statfs system;
    bool is_whole = fstatfs(dirfd(folder), &system) == 0 && (uint32_t)system.f_type != FS_AUTOFS &&
                    (uint32_t)system.f_type != FS_PROC && collect_names(folder, kind, &names);
    closedir(folder);
    if (is_whole)
        append_sorted(contents, buffer_span(&names));
    return is_whole;
}

/* Unlike file_status_get, this gives a folder a stamp, which changes with the names in it. */
static void stat_folder(struct file_status *status, const char *path, struct stat_pass *pass) {
    struct statx info;
    file_status_describe(status, stamp_statx(AT_FDCWD, path, 0, &info), path, &info, pass);
    if (status->state == FILE_DIRECTORY)
        take_stamp(status, path, &info, pass);
}

void listing_status(struct file_status *status, struct listing_path listing, struct stat_pass *pass,
                    struct buffer *contents) {
    char path[PATH_MAX];
    *status = (struct file_status){.state = FILE_ABSENT};
    if (listing.folder.size + sizeof "." > sizeof path)
        return;
    /* With the "." appended, the stat succeeds only for a folder that may be searched. */
    memcpy(mempcpy(path, listing.folder.data, listing.folder.size), ".", sizeof ".");
    struct file_status before, after;
    stat_folder(&before, path, pass);
    if (before.state != FILE_DIRECTORY || (contents && !read_names(path, listing.kind, contents)))
        return;
    *status = before;
    status->state = FILE_REGULAR;
    /* A folder has a listing of each kind, and their stamps must differ as their contents do. */
    memcpy(&status->stamp.size, fast_hash_of(listing.kind).bytes, sizeof status->stamp.size);
    if (contents) {
        stat_folder(&after, path, pass);
        status->is_trusted &= memcmp(&before.stamp, &after.stamp, sizeof after.stamp) == 0;
    }
}
