#include "daemon/build/watch.h"

#include <errno.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "daemon/base/watch_anchor.h"
#include "proto/io.h"

enum { UNWATCHED_LIFETIME_US = 60 * 1000 * 1000, MOST_LINKS = 40 };

void watch_open(struct watch *watch) {
    *watch =
        (struct watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), .started_us = monotonic_us()};
    watch->anchor = watch_anchor(watch->fd);
}

void watch_close(struct watch *watch) {
    fd_close(&watch->fd);
    fd_close(&watch->anchor);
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
    /* inotify hears only of changes made through this machine's kernel. */
    watch->is_partial |= network_file_system_of(path) != NULL;
}

bool watch_saw_change(const struct watch *watch) {
    int queued_bytes = 0;
    if (watch->is_partial && monotonic_us() - watch->started_us > UNWATCHED_LIFETIME_US)
        return true;
    return ioctl(watch->fd, FIONREAD, &queued_bytes) == 0 && queued_bytes > 0;
}
