#include "daemon/toolchain/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "daemon/base/watch_anchor.h"
#include "util/alloc.h"
#include "util/file_systems.h"
#include "util/io.h"
#include "util/path.h"

enum { PARTIAL_LIFETIME_US = 60 * 1000 * 1000, MOST_LINKS = 40 };

int mounts_open(void) {
    return open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
}

void watch_open(struct watch *watch) {
    *watch = (struct watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                            .started_us = monotonic_us(),
                            .mounts = mounts_open()};
    watch->anchor = watch_anchor(watch->fd);
}

void watch_close(struct watch *watch) {
    fd_close(&watch->fd);
    fd_close(&watch->anchor);
    fd_close(&watch->mounts);
    map_clear(&watch->routes, map_node_free);
    vector_for_each (file, &watch->files)
        free(file->path);
    vector_free(&watch->files);
}

/* Gives zeros if nothing is there. This may run on the loop, so it waits for no file server. */
static struct watched_file identify(const char *path) {
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
        return (struct watched_file){0};
    return (struct watched_file){.device =
                                     (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
                                 .inode = status.stx_ino};
}

static void remember_file(struct watch *watch, const char *path) {
    struct watched_file file = identify(path);
    /* inotify hears only of changes made through this machine's kernel. */
    if (file.device != (watch->files.count ? watch->files.items[watch->files.count - 1].device : 0))
        watch->is_partial |= network_file_system_of(path) != NULL;
    file.path = must_copy(span_text(path));
    if (!vector_push(&watch->files, file))
        out_of_memory();
}

static bool was_any_file_replaced(const struct watch *watch) {
    vector_for_each (file, &watch->files) {
        struct watched_file now = identify(file->path);
        if (now.device != file->device || now.inode != file->inode)
            return true;
    }
    return false;
}

static void add(struct watch *watch, const char *path, uint32_t events) {
    events |= IN_DELETE_SELF | IN_MOVE_SELF | IN_MASK_ADD;
    if (inotify_add_watch(watch->fd, path, events) >= 0 || errno == ENOENT || errno == EACCES ||
        watch->is_partial)
        return;
    watch->is_partial = true;
    log_line(LOG_WARNING,
             "cannot watch the toolkit for changes, so it is read again every minute; raise "
             "fs.inotify.max_user_instances and max_user_watches");
}

void watch_contents(struct watch *watch, const char *path) {
    add(watch, path, IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE);
    remember_file(watch, path);
}

void watch_names(struct watch *watch, const char *path) {
    add(watch, path, IN_CREATE | IN_DELETE | IN_MOVE);
}

/* Walks the path as the kernel does, since /usr/local/cuda is often a link to a link. */
void watch_route(struct watch *watch, const char *path) {
    SCOPED_BUFFER(walked);
    SCOPED_BUFFER(ahead);
    buffer_append_text(&ahead, path);
    struct span rest = buffer_span(&ahead);
    for (int links = 0; rest.size > 0 && links < MOST_LINKS;) {
        char target[PATH_MAX];
        size_t parent_size = walked.size;
        struct span part = span_cut(&rest, '/');
        if (part.size == 0)
            continue;
        buffer_printf(&walked, "/%.*s", SPAN_FORMAT(part));
        add(watch, buffer_text(&walked), IN_DONT_FOLLOW);
        ssize_t length = readlink(buffer_text(&walked), target, sizeof target);
        if (length <= 0)
            continue;
        CLEANUP(buffer_free) struct buffer before = buffer_take(&ahead);
        buffer_printf(&ahead, "%.*s/%.*s", (int)length, target, SPAN_FORMAT(rest));
        rest = buffer_span(&ahead);
        walked.size = target[0] == '/' ? 0 : parent_size;
        links++;
    }
    remember_file(watch, path);
}

/* The thousands of links in a toolkit lead into a few folders. */
static void watch_route_once(struct watch *watch, struct span folder) {
    if (map_find(&watch->routes, folder))
        return;
    struct map_node *node = must_alloc(sizeof *node + folder.size + 1);
    map_insert(&watch->routes, node,
               span_of(memcpy(node + 1, folder.data, folder.size), folder.size));
    watch_route(watch, node->key.data);
}

void watch_link(struct watch *watch, const char *link) {
    SCOPED_BUFFER(path);
    buffer_append_text(&path, link);
    for (int links = 0; links < MOST_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(buffer_text(&path), target, sizeof target);
        if (length <= 0)
            return;
        path.size = target[0] == '/' ? 0 : path_directory(must_span(&path)).size + strlen("/");
        buffer_append(&path, span_of(target, (size_t)length));
        while (path.size > 1 && path.data[path.size - 1] == '/') /* or readlink would follow it */
            path.size--;
        watch_route_once(watch, path_directory(must_span(&path)));
        add(watch, buffer_text(&path), IN_DONT_FOLLOW);
    }
}

bool watch_saw_change(const struct watch *watch) {
    struct pollfd events[] = {{watch->fd, POLLIN, 0}, {watch->mounts, POLLPRI, 0}};
    if (watch->is_partial && monotonic_us() - watch->started_us > PARTIAL_LIFETIME_US)
        return true;
    while (poll(events, COUNT_OF(events), 0) < 0 && errno == EINTR) {
    }
    return events[0].revents || (events[1].revents && was_any_file_replaced(watch));
}
