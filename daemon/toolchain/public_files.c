#include "daemon/toolchain/public_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "util/io.h"
#include "util/path.h"

enum { READ_BY_ALL = S_IRGRP | S_IROTH, SEARCHED_BY_ALL = S_IXGRP | S_IXOTH };

void public_files_free(struct public_files *files) {
    buffer_free(&files->folder);
    fd_close(&files->folder_fd);
}

/* `path` ends in `name`, which is in `folder`. No link is followed, so a link that is swapped in
 * meanwhile cannot lead past a folder unchecked. An access list can shut out a single user. */
static int open_if_public(int folder, const char *name, const char *path, int flags) {
    struct stat status;
    CLEANUP(fd_close) int fd = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    mode_t needed =
        (flags & O_PATH ? 0 : READ_BY_ALL) | (S_ISDIR(status.st_mode) ? SEARCHED_BY_ALL : 0);
    return (status.st_mode & needed) == needed &&
                   lgetxattr(path, "system.posix_acl_access", NULL, 0) <= 0
               ? fd_take(&fd)
               : -EACCES;
}

static int open_folder(struct span path) {
    SCOPED_BUFFER(walked);
    int fd = open_if_public(AT_FDCWD, "/", "/", O_PATH | O_DIRECTORY);
    for (span_strip(&path, "/"); fd >= 0 && path.size > 0;) {
        CLEANUP(fd_close) int parent = fd;
        struct span name = span_cut(&path, '/');
        buffer_printf(&walked, "/%.*s", SPAN_FORMAT(name));
        const char *text = buffer_text(&walked);
        fd = walked.failed ? -ENOMEM
                           : open_if_public(parent, text + walked.size - name.size, text,
                                            O_PATH | O_DIRECTORY);
    }
    return fd;
}

int public_files_open(struct public_files *files, const char *path) {
    struct span folder = path_directory(span_text(path));
    if (!span_equal(folder, buffer_span(&files->folder))) {
        public_files_free(files);
        buffer_append(&files->folder, folder);
        files->folder_fd = open_folder(folder);
    }
    return files->folder_fd < 0 ? files->folder_fd
                                : open_if_public(files->folder_fd, strrchr(path, '/') + 1, path,
                                                 O_RDONLY | O_NOCTTY | O_NONBLOCK);
}
