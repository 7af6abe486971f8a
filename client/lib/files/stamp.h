/* A file's stamp is metadata that changes whenever its contents do, so that the daemon can check a
 * header without reading it. Where the file system cannot promise such a change (trust.h), a file
 * has no stamp, and its contents are sent each time. */
#pragma once

#include "client/lib/files/trust.h"
#include "proto/listing.h"
#include "proto/messages.h"

struct stamp {
    struct {
        uint32_t device_major, device_minor;
        uint64_t inode;
    } identity;
    uint64_t size;
    int64_t mtime_s, ctime_s;
    uint32_t mtime_ns, ctime_ns;
    /* 0, or the id of the only mount or client (frozen.h) within which the stamp holds. */
    uint64_t scope;
};

struct file_status {
    enum file_state state;
    int error;          /* the errno that led to the state, or 0 */
    struct stamp stamp; /* of a regular file */
    bool is_trusted;    /* the stamp changes whenever the contents may have */
};

/* What the files of one question or stamp query share while they are examined. */
struct stat_pass {
    int64_t now_s; /* taken before the first file is examined */
    struct known_devices devices;
};

/* Calls statx for all that a stamp needs. Returns 0 or an errno. */
int stamp_statx(int fd, const char *path, int flags, struct statx *info);

/* Makes a status of what stamp_statx gave for `path`. */
void file_status_describe(struct file_status *status, int error, const char *path,
                          const struct statx *info, struct stat_pass *pass);

/* `path` is relative to `folder` (or AT_FDCWD), and `full_path` to the working directory. */
void file_status_get(struct file_status *status, int folder, const char *path,
                     const char *full_path, struct stat_pass *pass);

/* Reads a regular file too. The stamp is not trusted if the file changed during the read. */
void file_status_read(struct file_status *status, const char *path, struct stat_pass *pass,
                      struct buffer *contents);

/* Offers a folder's names as the virtual file that proto/listing.h describes; `contents` may be
 * NULL. A folder that cannot be listed gives FILE_ABSENT, and the daemon asks about each path. */
void listing_status(struct file_status *status, struct listing_path listing, struct stat_pass *pass,
                    struct buffer *contents);

/* For a path that does not exist, returns the length of its shallowest absent directory, or 0. */
size_t shallowest_absent_directory(struct span path);

static inline struct span file_status_stamp(const struct file_status *status) {
    return span_of(&status->stamp, status->is_trusted ? sizeof status->stamp : 0);
}
