#include "daemon/toolchain/toolkit_headers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/base/alloc.h"
#include "daemon/base/descriptors.h"
#include "daemon/toolchain/public_files.h"
#include "proto/limits.h"
#include "proto/wire.h"
#include "util/io.h"
#include "util/path.h"

enum { MOST_FILES = 200000, MOST_KEPT_BYTES = 32 << 20 };

struct scan {
    struct toolkit_headers *headers;
    struct watch *watch;
    struct buffer real_roots; /* list */
    size_t root_length;
    struct public_files public_files;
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

static int open_plainly(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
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

/* Any other failure may pass, and must not change what the toolkit is taken to be. */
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

/* A descriptor, or -errno. */
static int open_through_link(struct scan *scan, const char *path) {
    char target[PATH_MAX];
    if (!realpath(path, target))
        return -errno;
    wire_for_each (root, buffer_span(&scan->real_roots)) {
        if (path_is_within(span_text(target), root))
            return open_plainly(target);
    }
    return public_files_open(&scan->public_files, target);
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

static int is_child(const struct dirent *item) {
    return strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
           strcmp(item->d_name, "__pycache__") !=
               0; /* wheels have these, and Python rewrites them */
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
    /* A write through another name, as conda's hard links have, is no event in this folder. */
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

bool headers_scan(struct toolkit_headers *headers, struct span include_dirs, struct watch *watch,
                  struct buffer *problem) {
    struct scan scan = {
        .headers = headers, .watch = watch, .public_files = PUBLIC_FILES_INIT, .problem = problem};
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
    public_files_free(&scan.public_files);
    buffer_free(&scan.real_roots);
    buffer_free(&scan.contents);
    return is_whole;
}

static void free_file(struct map_node *node) {
    free((void *)((struct toolkit_file *)node)->kept.data);
    free(node);
}

void headers_free(struct toolkit_headers *headers) {
    map_clear(&headers->by_path, free_file);
}

/* The file itself, or else a folder above it that is left to the client. */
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
struct toolkit_file *headers_find(const struct toolkit_headers *headers, struct span path) {
    static struct toolkit_file beyond_link = {.kind = TOOLKIT_LEFT_TO_CLIENT};
    for (struct span rest = path; span_skip_past(&rest, "/..");) {
        const struct toolkit_file *left =
            find_by_text(headers, span_of(path.data, path.size - rest.size - strlen("/..")));
        if (left && (left->kind == TOOLKIT_LINKED_FOLDER || left->kind == TOOLKIT_LEFT_TO_CLIENT))
            return &beyond_link;
    }
    return find_by_text(headers, path);
}

bool headers_read(const struct toolkit_file *file, struct buffer *contents) {
    CLEANUP(fd_close) int fd = open_plainly(file->path);
    contents->size = 0;
    if (fd < 0 || fd_read_all(fd, LIMIT_HEADER_BYTES, contents) < 0)
        return false;
    struct key key = fast_hash_of(buffer_span(contents));
    return span_equal(BYTES_OF(key), BYTES_OF(file->contents_key));
}

void headers_keep(struct toolkit_headers *headers, struct toolkit_file *file,
                  struct span contents) {
    if (file->kept.data || headers->kept_bytes + contents.size > MOST_KEPT_BYTES)
        return;
    file->kept = span_of(must_copy(contents), contents.size);
    headers->kept_bytes += contents.size;
}
