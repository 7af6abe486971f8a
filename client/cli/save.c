#include "client/cli/save.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/io.h"

bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static const char *folder_of(const char *path, struct buffer *storage) {
    buffer_printf(storage, "%.*s.", (int)(basename(path) - path), path);
    return buffer_text(storage);
}

bool is_same_destination(const char *a, const char *b) {
    SCOPED_BUFFER(first);
    SCOPED_BUFFER(second);
    char real[2][PATH_MAX];
    return is_same_file(a, b) ||
           (strcmp(basename(a), basename(b)) == 0 && realpath(folder_of(a, &first), real[0]) &&
            realpath(folder_of(b, &second), real[1]) && strcmp(real[0], real[1]) == 0);
}

int check_destination(const char *path) {
    SCOPED_BUFFER(folder);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return -EISDIR;
    return access(path, W_OK) == 0 || access(folder_of(path, &folder), W_OK) == 0 ? 0 : -errno;
}

static int write_and_close(int fd, struct span bytes) {
    if (fd < 0)
        return -errno;
    int result = fd_write_all(fd, bytes);
    return close(fd) < 0 && result == 0 ? -errno : result;
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

int save_file(const char *path, struct span bytes) {
    SCOPED_BUFFER(temporary);
    struct stat old;
    char target[PATH_MAX];
    bool exists = stat(path, &old) == 0;
    if (exists && S_ISREG(old.st_mode) && realpath(path, target))
        path = target; /* a link stays a link */
    buffer_printf(&temporary, "%s.XXXXXX", path);
    /* A device or a FIFO must stay what it is, and a folder may refuse new files. */
    int fd = (exists && !S_ISREG(old.st_mode)) || temporary.failed
                 ? -1
                 : mkstemp((char *)buffer_text(&temporary));
    if (fd < 0)
        return write_and_close(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666), bytes);
    fchmod(fd, exists ? old.st_mode & 0777 : new_file_mode());
    int result = write_and_close(fd, bytes);
    if (result == 0 && rename(temporary.data, path) < 0)
        result = -errno;
    if (result < 0)
        unlink(temporary.data);
    return result;
}
