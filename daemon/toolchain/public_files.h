/* Opens only what every user could open, so that the daemon's rights give away nothing. */
#pragma once

#include "util/buffer.h"

/* Remembers the latest folder, which the next file is likely to share. */
struct public_files {
    struct buffer folder;
    int folder_fd; /* or -errno */
};

#define PUBLIC_FILES_INIT                                                                          \
    { .folder_fd = -1 }

void public_files_free(struct public_files *files);

/* `path` is as realpath gives it, of a regular file or a directory. Returns a descriptor for
 * reading, or -errno: -EACCES if some user may not reach or read it. */
int public_files_open(struct public_files *files, const char *path);
