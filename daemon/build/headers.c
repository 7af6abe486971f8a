#include "daemon/build/headers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/base/alloc.h"
#include "proto/io.h"
#include "proto/limits.h"
#include "proto/path.h"
#include "proto/wire.h"

enum { MOST_FILES = 200000, MOST_KEPT_BYTES = 32 << 20 };

struct scan {
    struct toolkit_headers *headers;
    struct watch *watch;
    struct buffer real_roots; /* list */
    size_t root_length;
    struct buffer contents;
    struct buffer *problem;
};

static bool scan_path(struct scan *scan, const char *path, bool is_behind_link);

static int read_regular(const char *path, struct buffer *contents) {
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    contents->size = 0;
    return fd < 0 ? -errno : fd_read_all(fd, LIMIT_HEADER_BYTES, contents);
}

/* What the daemon may not read is absent. Any other failure must not pass for that. */
static bool tolerate(struct scan *scan, const char *path, int error) {
    if (error == ENOENT || error == EACCES || error == ELOOP || error == ENOTDIR || error == EFBIG)
        return true;
    buffer_printf(scan->problem, "cannot read the toolkit's %s: %s", path, strerror(error));
    return false;
}

static bool leads_inside(const struct scan *scan, const char *link) {
    char target[PATH_MAX];
    if (!realpath(link, target))
        return false;
    wire_for_each (root, buffer_span(&scan->real_roots)) {
        if (path_is_within(span_text(target), root))
            return true;
    }
    return false;
}

static void record(struct scan *scan, const char *path, const struct stat *status) {
    struct toolkit_headers *headers = scan->headers;
    struct toolkit_file *file = must_alloc(sizeof *file + strlen(path) + 1);
    memcpy(file->path, path, strlen(path) + 1);
    file->is_directory = S_ISDIR(status->st_mode);
    file->inode = status->st_ino;
    map_insert(&headers->by_path, &file->node, span_text(file->path));
    if (file->is_directory)
        return;
    file->mtime = (uint64_t)status->st_mtime;
    file->contents_key = key_of(buffer_span(&scan->contents));
    headers->contents_key = key_extend(headers->contents_key, span_text(path + scan->root_length));
    headers->contents_key = key_extend(headers->contents_key, BYTES_OF(file->contents_key));
    headers->mtimes_key =
        key_extend(headers->mtimes_key, span_of(&file->mtime, sizeof file->mtime));
}

static int is_child(const struct dirent *item) {
    return strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
           strcmp(item->d_name, "__pycache__") !=
               0; /* wheels have these, and Python rewrites them */
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the toolkit's folders
static bool scan_directory(struct scan *scan, const char *path, bool is_behind_link) {
    struct dirent **items = NULL;
    watch_contents(scan->watch, path);
    int count = scandir(path, &items, is_child, alphasort);
    bool is_whole = count >= 0 || tolerate(scan, path, errno);
    for (int i = 0; i < count; i++) {
        char *child = must_format("%s/%s", path, items[i]->d_name);
        is_whole = is_whole && scan_path(scan, child, is_behind_link);
        free(child);
        free(items[i]);
    }
    free(items);
    return is_whole;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool scan_path(struct scan *scan, const char *path, bool is_behind_link) {
    struct stat status;
    if (scan->headers->by_path.count >= MOST_FILES) {
        buffer_printf(scan->problem, "the toolkit's include folders pass the limit of %d files",
                      MOST_FILES);
        return false;
    }
    if (lstat(path, &status) < 0)
        return tolerate(scan, path, errno);
    bool is_link = S_ISLNK(status.st_mode);
    if (is_link && (!leads_inside(scan, path) || stat(path, &status) < 0))
        return true;
    if (S_ISDIR(status.st_mode) && !(is_link && is_behind_link) /* which could be a cycle */) {
        record(scan, path, &status);
        return scan_directory(scan, path, is_link || is_behind_link);
    }
    if (!S_ISREG(status.st_mode))
        return true;
    if (status.st_nlink > 1) /* as conda's: a write through the other name is no event here */
        watch_contents(scan->watch, path);
    int result = read_regular(path, &scan->contents);
    if (result == 0)
        record(scan, path, &status);
    return result == 0 || tolerate(scan, path, -result);
}

bool headers_scan(struct toolkit_headers *headers, struct span include_dirs, struct watch *watch,
                  struct buffer *problem) {
    struct scan scan = {.headers = headers, .watch = watch, .problem = problem};
    struct span last_scanned = span_of("", 0);
    bool is_whole = true;
    wire_for_each (directory, include_dirs) {
        char real[PATH_MAX];
        watch_route(watch, directory.data);
        if (!path_is_within(directory, last_scanned) && realpath(directory.data, real)) {
            wire_list_add(&scan.real_roots, span_text(real));
            scan.root_length = directory.size;
            last_scanned = directory;
            is_whole = is_whole && scan_directory(&scan, directory.data, false);
        }
    }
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

struct toolkit_file *headers_find(const struct toolkit_headers *headers, struct span path) {
    SCOPED_BUFFER(normal);
    path_append_normal(&normal, path);
    return (struct toolkit_file *)map_find(&headers->by_path, must_span(&normal));
}

bool headers_read(const struct toolkit_file *file, struct buffer *contents) {
    if (read_regular(file->path, contents) < 0)
        return false;
    struct key key = key_of(buffer_span(contents));
    return span_equal(BYTES_OF(key), BYTES_OF(file->contents_key));
}

void headers_keep(struct toolkit_headers *headers, struct toolkit_file *file,
                  struct span contents) {
    if (file->kept.data || headers->kept_bytes + contents.size > MOST_KEPT_BYTES)
        return;
    file->kept = span_of(must_copy(contents), contents.size);
    headers->kept_bytes += contents.size;
}
