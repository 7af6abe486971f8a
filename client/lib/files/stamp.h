/* What the file system says of one path, in the form in which the daemon is told. */
#pragma once

#include "client/lib/files/trust.h"
#include "proto/messages.h"

/* Where the ctime is real, an edit that keeps the size and the mtime still shows: see trust.h. */
struct stamp {
    struct {
        uint32_t device_major, device_minor;
        uint64_t inode;
    } identity;
    uint64_t size;
    int64_t mtime_s, ctime_s;
    uint32_t mtime_ns, ctime_ns;
    /* Where the rest alone proves nothing: the mount, or one client's frozen view. */
    uint64_t scope;
};

struct file_status {
    enum file_state state;
    int error;          /* that led to any state but a file's or a directory's */
    struct stamp stamp; /* of a regular file */
    bool is_trusted;    /* the stamp changes whenever the contents may have */
};

/* What the looks at the paths of one question share. */
struct pass {
    int64_t now_s; /* from before the first look */
    struct known_devices devices;
};

/* `path` is relative to `folder`, or AT_FDCWD, and `full_path` to the working directory. */
void sight(struct file_status *file_status, int folder, const char *path, const char *full_path,
           struct pass *pass);

/* The same, but a directory gets a stamp too, which changes with the names in it. */
void sight_folder(struct file_status *file_status, const char *path, struct pass *pass);

/* The sighting is of the file that was read, as it was before the read. */
void sight_and_read(struct file_status *file_status, const char *path, struct pass *pass,
                    struct buffer *contents);

/* The length of an absent path's shallowest absent directory, or 0. */
size_t shallowest_absent_directory(struct span path);

static inline struct span file_status_stamp(const struct file_status *file_status) {
    return span_of(&file_status->stamp, file_status->is_trusted ? sizeof file_status->stamp : 0);
}
