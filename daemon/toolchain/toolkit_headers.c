#include "daemon/toolchain/toolkit_headers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "daemon/base/descriptors.h"
#include "proto/limits.h"
#include "proto/wire.h"
#include "util/alloc.h"
#include "util/io.h"
#include "util/path.h"

enum { MOST_FILES = 200000, MOST_KEPT_BYTES = 32 << 20 };

struct scan {
    struct toolkit_headers *headers;
    struct watch *watch;
    struct buffer real_roots;    /* a list of the include folders so far, with links resolved */
    size_t root_length;          /* of the include folder that is being scanned */
    struct buffer public_folder; /* that the latest link led into, as the next likely will too */
    int public_folder_fd;        /* or -errno */
    struct buffer contents;
    struct buffer *problem;
};

/* A folder that is being scanned. */
struct folder {
    const struct folder *parent; /* NULL for an include folder */
    const char *path;
    uint64_t inode;
    bool is_behind_link;
};

static bool scan_path(struct scan *scan, const char *path, const struct folder *parent);

/* Like the three functions after it, this returns a descriptor or -errno. */
static int open_plainly(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

/*
 * Opens `name` in `folder`, whose whole path is `path`, if every user could. A file with an access
 * list is not public, as the list may shut out a single user. No link is followed, so a link that
 * is swapped in meanwhile cannot lead past a folder unchecked.
 */
static int open_if_public(int folder, const char *name, const char *path, int flags) {
    enum { READ_BY_ALL = S_IRGRP | S_IROTH, SEARCHED_BY_ALL = S_IXGRP | S_IXOTH };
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

static int open_public_folder(struct span path) {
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

static int open_through_link(struct scan *scan, const char *path) {
    char target[PATH_MAX];
    if (!realpath(path, target))
        return -errno;
    wire_for_each (root, buffer_span(&scan->real_roots)) {
        if (path_is_within(span_text(target), root))
            return open_plainly(target);
    }
    struct span folder = path_directory(span_text(target));
    if (!span_equal(folder, buffer_span(&scan->public_folder))) {
        buffer_free(&scan->public_folder);
        buffer_append(&scan->public_folder, folder);
        fd_close(&scan->public_folder_fd);
        scan->public_folder_fd = open_public_folder(folder);
    }
    if (scan->public_folder_fd < 0)
        return scan->public_folder_fd;
    return open_if_public(scan->public_folder_fd, strrchr(target, '/') + 1, target,
                          O_RDONLY | O_NOCTTY | O_NONBLOCK);
}

static uint64_t inode_of(const struct stat *status) {
    const uint64_t identity[] = {status->st_dev, status->st_ino};
    uint64_t inode;
    memcpy(&inode, fast_hash_of(span_of(identity, sizeof identity)).bytes, sizeof inode);
    return inode;
}

static struct toolkit_file *record(struct scan *scan, const char *path,
                                   enum toolkit_file_kind kind) {
    struct toolkit_file *file = must_alloc(sizeof *file + strlen(path) + 1);
    memcpy(file->path, path, strlen(path) + 1);
    file->kind = kind;
    map_insert(&scan->headers->by_path, &file->node, span_text(file->path));
    return file;
}

static void add_to_key(struct scan *scan, const struct toolkit_file *file) {
    struct key *key = &scan->headers->contents_key;
    *key = key_extend(*key, span_text(file->path + scan->root_length));
    *key = key_extend(*key, BYTES_OF(file->contents_key));
}

/* Any other error fails the scan: it may be temporary, and must not alter the toolkit's key. */
static bool leave_to_client(struct scan *scan, const char *path, int error) {
    if (error == ENOENT || error == EACCES || error == EPERM || error == ELOOP ||
        error == ENOTDIR || error == EFBIG) {
        add_to_key(scan, record(scan, path, TOOLKIT_LEFT_TO_CLIENT));
        return true;
    }
    buffer_printf(scan->problem, "cannot read the toolkit's %s: %s", path, strerror(error));
    advise_on_descriptors(scan->problem, error);
    return false;
}

static bool scan_header(struct scan *scan, const char *path, int fd, const struct stat *status) {
    struct toolkit_headers *headers = scan->headers;
    scan->contents.size = 0;
    int result = fd_read_all(fd, LIMIT_HEADER_BYTES, &scan->contents);
    if (result < 0)
        return leave_to_client(scan, path, -result);
    /* /proc and /sys give wrong sizes, and show the daemon what they hide from others. */
    if (scan->contents.size != (size_t)status->st_size)
        return leave_to_client(scan, path, EACCES);
    struct toolkit_file *file = record(scan, path, TOOLKIT_HEADER);
    file->inode = inode_of(status);
    file->mtime = (uint64_t)status->st_mtime;
    file->contents_key = fast_hash_of(buffer_span(&scan->contents));
    add_to_key(scan, file);
    headers->mtimes_key =
        key_extend(headers->mtimes_key, span_of(&file->mtime, sizeof file->mtime));
    return true;
}

/* Wheels have __pycache__ folders, which Python rewrites. */
static int is_child(const struct dirent *item) {
    const char *name = item->d_name;
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "__pycache__") != 0;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the toolkit's folders
static bool scan_children(struct scan *scan, const struct folder *folder) {
    struct dirent **items = NULL;
    watch_contents(scan->watch, folder->path);
    int count = scandir(folder->path, &items, is_child, alphasort);
    bool is_whole = count >= 0 || leave_to_client(scan, folder->path, errno);
    for (int i = 0; i < count; i++) {
        char *child = must_format("%s/%s", folder->path, items[i]->d_name);
        is_whole = is_whole && scan_path(scan, child, folder);
        free(child);
        free(items[i]);
    }
    free(items);
    return is_whole;
}

static bool scan_folder(struct scan *scan, const struct folder *folder, bool is_link) {
    for (const struct folder *above = folder->parent; above; above = above->parent) {
        if (above->inode == folder->inode)
            return leave_to_client(scan, folder->path, ELOOP);
    }
    record(scan, folder->path, is_link ? TOOLKIT_LINKED_FOLDER : TOOLKIT_FOLDER)->inode =
        folder->inode;
    return scan_children(scan, folder);
}

static bool scan_path(struct scan *scan, const char *path, const struct folder *parent) {
    struct stat status;
    if (scan->headers->by_path.count >= MOST_FILES) {
        buffer_printf(scan->problem, "the toolkit's include folders pass the limit of %d files",
                      MOST_FILES);
        return false;
    }
    if (lstat(path, &status) < 0)
        return leave_to_client(scan, path, errno);
    bool is_link = S_ISLNK(status.st_mode), is_behind_link = is_link || parent->is_behind_link;
    if (is_link)
        watch_link(scan->watch, path);
    if (is_link && stat(path, &status) < 0)
        return leave_to_client(scan, path, errno);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return leave_to_client(scan, path, EACCES);
    /* A write through another name, such as one of conda's hard links, gives no event here. */
    if (S_ISREG(status.st_mode) && (is_link || status.st_nlink > 1))
        watch_contents(scan->watch, path);
    CLEANUP(fd_close) int fd = is_behind_link ? open_through_link(scan, path) : open_plainly(path);
    if (fd < 0 || fstat(fd, &status) < 0)
        return leave_to_client(scan, path, fd < 0 ? -fd : errno);
    if (!S_ISDIR(status.st_mode))
        return scan_header(scan, path, fd, &status);
    fd_close(&fd);
    return scan_folder(scan, &(struct folder){parent, path, inode_of(&status), is_behind_link},
                       is_link);
}
// NOLINTEND(misc-no-recursion)

bool toolkit_headers_scan(struct toolkit_headers *headers, struct span include_dirs,
                          struct watch *watch, struct buffer *problem) {
    struct scan scan = {
        .headers = headers, .watch = watch, .public_folder_fd = -1, .problem = problem};
    struct span last_scanned = span_of("", 0);
    bool is_whole = true;
    wire_for_each (directory, include_dirs) {
        char real[PATH_MAX];
        struct stat status;
        watch_route(watch, directory.data);
        if (!path_is_within(directory, last_scanned) && realpath(directory.data, real) &&
            stat(real, &status) == 0) {
            struct folder root = {.path = directory.data, .inode = inode_of(&status)};
            wire_list_add(&scan.real_roots, span_text(real));
            scan.root_length = directory.size;
            last_scanned = directory;
            is_whole = is_whole && scan_children(&scan, &root);
        }
    }
    fd_close(&scan.public_folder_fd);
    buffer_free(&scan.public_folder);
    buffer_free(&scan.real_roots);
    buffer_free(&scan.contents);
    return is_whole;
}

static void free_file(struct map_node *node) {
    free((void *)((struct toolkit_file *)node)->kept.data);
    free(node);
}

void toolkit_headers_free(struct toolkit_headers *headers) {
    map_clear(&headers->by_path, free_file);
}

/* Returns the file, or else a folder above it that is left to the client, or else NULL. */
static struct toolkit_file *find_by_text(const struct toolkit_headers *headers, struct span path) {
    SCOPED_BUFFER(normal);
    path_append_normal(&normal, path);
    for (path = must_span(&normal); path.size > 1; path = path_directory(path)) {
        struct toolkit_file *file = (struct toolkit_file *)map_find(&headers->by_path, path);
        if (file)
            return path.size == normal.size || file->kind == TOOLKIT_LEFT_TO_CLIENT ? file : NULL;
    }
    return NULL;
}

/* A ".." after a link leads to the parent of the link's target, which the list need not have. */
struct toolkit_file *toolkit_headers_find(const struct toolkit_headers *headers, struct span path) {
    static struct toolkit_file beyond_link = {.kind = TOOLKIT_LEFT_TO_CLIENT};
    for (struct span rest = path; span_skip_past(&rest, "/..");) {
        const struct toolkit_file *left =
            find_by_text(headers, span_of(path.data, path.size - rest.size - strlen("/..")));
        if (left && (left->kind == TOOLKIT_LINKED_FOLDER || left->kind == TOOLKIT_LEFT_TO_CLIENT))
            return &beyond_link;
    }
    return find_by_text(headers, path);
}

bool toolkit_file_read(const struct toolkit_file *file, struct buffer *contents) {
    CLEANUP(fd_close) int fd = open_plainly(file->path);
    contents->size = 0;
    if (fd < 0 || fd_read_all(fd, LIMIT_HEADER_BYTES, contents) < 0)
        return false;
    struct key key = fast_hash_of(buffer_span(contents));
    return span_equal(BYTES_OF(key), BYTES_OF(file->contents_key));
}

void toolkit_headers_keep(struct toolkit_headers *headers, struct toolkit_file *file,
                          struct span contents) {
    if (file->kept.data || headers->kept_bytes + contents.size > MOST_KEPT_BYTES)
        return;
    file->kept = span_of(must_copy(contents), contents.size);
    headers->kept_bytes += contents.size;
}
