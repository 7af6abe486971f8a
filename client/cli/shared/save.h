/*
 * Replaces files so that a failed write leaves the old contents. The new bytes normally go to a
 * temporary file in the same folder, which is then renamed. If the folder takes no new files, the
 * bytes are collected in memory and then copied over the old file. A device or a FIFO is written
 * directly. Functions that return int give 0 or -errno.
 */
#pragma once

#include <limits.h>

#include "util/buffer.h"

int save_file(const char *path, struct span bytes);

struct saving {
    int fd;
    const char *path;
    char target[PATH_MAX];   /* `path` with its symbolic links resolved */
    struct buffer temporary; /* the temporary file's path, if there is one */
    bool is_in_memory;
};

/* To save in steps, write to `fd` between these calls. Call save_end even if save_begin failed,
 * with a `result` of 0 to keep the new file or an -errno to discard it. */
int save_begin(struct saving *saving, const char *path);
int save_end(struct saving *saving, int result);

bool is_same_file(const char *a, const char *b);
/* Like is_same_file, but the files need not exist yet. */
bool is_same_destination(const char *a, const char *b);

/* Fails if `path` is a folder, or if neither it nor its folder is writable. */
int check_destination(const char *path);
