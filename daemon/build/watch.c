#include "daemon/build/watch.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "daemon/base/log.h"
#include "proto/io.h"

enum {
    UNWATCHED_LIFETIME_US = 60 * 1000 * 1000
};

void watch_open(struct watch *watch) {
    *watch =
        (struct watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), .started_us = monotonic_us()};
}

void watch_close(struct watch *watch) {
    fd_close(&watch->fd);
}

static void add(struct watch *watch, const char *path, uint32_t events) {
    events |= IN_DELETE_SELF | IN_MOVE_SELF | IN_MASK_ADD;
    if (inotify_add_watch(watch->fd, path, events) >= 0 || errno == ENOENT || errno == EACCES ||
        watch->is_partial)
        return;
    watch->is_partial = true;
    log_line("cannot watch the toolkit for changes, so it is read again every minute; raise "
             "fs.inotify.max_user_instances and max_user_watches");
}

void watch_contents(struct watch *watch, const char *path) {
    add(watch, path, IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE);
}

void watch_route(struct watch *watch, const char *path) {
    SCOPED_BUFFER(prefix);
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        prefix.size = 0;
        buffer_append(&prefix, span_of(path, (size_t)(end - path)));
        add(watch, buffer_text(&prefix), IN_DONT_FOLLOW);
    }
}

bool watch_saw_change(const struct watch *watch) {
    int queued_bytes = 0;
    if (watch->is_partial && monotonic_us() - watch->started_us > UNWATCHED_LIFETIME_US)
        return true;
    return ioctl(watch->fd, FIONREAD, &queued_bytes) == 0 && queued_bytes > 0;
}
