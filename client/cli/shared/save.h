#pragma once

#include <limits.h>

#include "util/buffer.h"

/* Replaces a file all at once, so that a failed write leaves the old one. 0 or -errno. */
int save_file(const char *path, struct span bytes);

/* The same in steps. Write to `fd` in between, and end it in any case: with an -errno to give up.
 */
struct saving {
    int fd;
    const char *path;
    char target[PATH_MAX];
    struct buffer temporary;
    bool is_in_memory; /* until the end, as its folder takes no new file */
};

int save_begin(struct saving *saving, const char *path);
int save_end(struct saving *saving, int result);

bool is_same_file(const char *a, const char *b);

/* The same for files that may not exist yet. */
bool is_same_destination(const char *a, const char *b);

/* What would keep save_file from even beginning: 0 or -errno. */
int check_destination(const char *path);
