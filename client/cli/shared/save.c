#include "client/cli/shared/save.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/io.h"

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

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static int begin_beside(struct saving *saving, mode_t mode) {
    buffer_printf(&saving->temporary, "%.*s.kcache-XXXXXX",
                  (int)(basename(saving->path) - saving->path), saving->path);
    saving->fd = saving->temporary.failed ? -1 : mkstemp((char *)buffer_text(&saving->temporary));
    int result = saving->fd >= 0 ? 0 : saving->temporary.failed ? -ENOMEM : -errno;
    if (result == 0)
        fchmod(saving->fd, mode);
    else
        buffer_free(&saving->temporary);
    return result;
}

static int begin_in_memory(struct saving *saving) {
    if (access(saving->path, W_OK) < 0 || (saving->fd = memfd_create("saving", MFD_CLOEXEC)) < 0)
        return -errno;
    saving->is_in_memory = true;
    return 0;
}

int save_begin(struct saving *saving, const char *path) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    *saving = (struct saving){.path = path};
    if (exists && !S_ISREG(old.st_mode)) { /* a device or a FIFO must stay what it is */
        saving->fd = open(path, O_WRONLY);
        return saving->fd < 0 ? -errno : 0;
    }
    if (exists && realpath(path, saving->target))
        saving->path = saving->target; /* so that a symbolic link is not replaced */
    int result = begin_beside(saving, exists ? old.st_mode & 0777 : new_file_mode());
    bool refuses_new_files =
        result == -EACCES || result == -EPERM || result == -EROFS || result == -ENOENT;
    return exists && refuses_new_files ? begin_in_memory(saving) : result;
}

/* Disk space is reserved first, so that a full disk leaves the old contents. */
static int overwrite(const char *path, int source) {
    CLEANUP(fd_close) int fd = open(path, O_WRONLY);
    off_t size = lseek(source, 0, SEEK_END);
    if (fd < 0 ||
        (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP))
        return -errno;
    for (off_t at = 0; at < size;) {
        if (sendfile(fd, source, &at, (size_t)(size - at)) < 0)
            return -errno;
    }
    return ftruncate(fd, size) < 0 || close(fd_take(&fd)) < 0 ? -errno : 0;
}

int save_end(struct saving *saving, int result) {
    if (saving->is_in_memory && result == 0)
        result = overwrite(saving->path, saving->fd);
    if (saving->fd >= 0 && close(saving->fd) < 0 && result == 0)
        result = -errno;
    if (saving->temporary.data && result == 0 && rename(saving->temporary.data, saving->path) < 0)
        result = -errno;
    if (saving->temporary.data && result < 0)
        unlink(saving->temporary.data);
    buffer_free(&saving->temporary);
    return result;
}

int save_file(const char *path, struct span bytes) {
    struct saving saving;
    int result = save_begin(&saving, path);
    return save_end(&saving, result < 0 ? result : fd_write_all(saving.fd, bytes));
}
