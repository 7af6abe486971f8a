#include "daemon/build/watch.h"

#include <errno.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/io.h"

enum { UNWATCHED_LIFETIME_US = 60 * 1000 * 1000, MOST_LINKS = 40 };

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
    log_line(LOG_WARNING,
             "cannot watch the toolkit for changes, so it is read again every minute; raise "
             "fs.inotify.max_user_instances and max_user_watches");
}

/* inotify hears only of changes made through this machine's kernel. */
static bool can_change_unheard(const char *path) {
    static const uint32_t remote_types[] = {0x6969 /* NFS */,        0xff534d42 /* CIFS */,
                                            0xfe534d42 /* SMB2 */,   0x65735546 /* FUSE */,
                                            0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
                                            0x00c36400 /* Ceph */,   0x01021997 /* 9P */,
                                            0x19830326 /* BeeGFS */, 0x5346414f /* AFS */};
    struct statfs system = {0};
    statfs(path, &system);
    for (size_t i = 0; i < COUNT_OF(remote_types); i++) {
        if ((uint32_t)system.f_type == remote_types[i])
            return true;
    }
    return false;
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
    watch->is_partial |= can_change_unheard(path);
}

bool watch_saw_change(const struct watch *watch) {
    int queued_bytes = 0;
    if (watch->is_partial && monotonic_us() - watch->started_us > UNWATCHED_LIFETIME_US)
        return true;
    return ioctl(watch->fd, FIONREAD, &queued_bytes) == 0 && queued_bytes > 0;
}
