#include "daemon/store/generation.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/file_system.h"
#include "daemon/base/watch_anchor.h"
#include "util/alloc.h"
#include "util/io.h"

#define GENERATION_PATH "%s/generation"

/* The number is random, because two daemons that increment at once could write the same one. */
void generation_advance(const char *directory) {
    char *path = must_format(GENERATION_PATH, directory);
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    fd_write_all(fd, span_of(&number, sizeof number));
    free(path);
}

static uint64_t read_number(const struct generation *generation) {
    uint64_t number = 0;
    return pread(generation->fd, &number, sizeof number, 0) == sizeof number ? number : 0;
}

/* The events are drained before the number is read, so a later change leaves an event queued. */
void generation_acknowledge(struct generation *generation) {
    char events[4096];
    if (!file_is_at(generation->fd, generation->path)) {
        fd_close(&generation->fd);
        generation->fd = open(generation->path, O_RDONLY | O_CLOEXEC);
        inotify_add_watch(generation->watch, generation->directory, IN_MOVE_SELF);
        inotify_add_watch(generation->watch, generation->path,
                          IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF);
    }
    while (read(generation->watch, events, sizeof events) > 0) {
    }
    generation->number = read_number(generation);
}

void generation_open(struct generation *generation, const char *directory) {
    *generation = (struct generation){.directory = directory,
                                      .path = must_format(GENERATION_PATH, directory),
                                      .fd = -1,
                                      .watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    generation->anchor = watch_anchor(generation->watch);
    if (file_size(generation->path) == 0) /* write it now, as the disk may be full later */
        generation_advance(directory);
    generation_acknowledge(generation);
}

void generation_close(struct generation *generation) {
    fd_close(&generation->fd);
    fd_close(&generation->watch);
    fd_close(&generation->anchor);
    free(generation->path);
}

bool generation_has_changed(struct generation *generation) {
    uint64_t now_ms = uv_now(uv_default_loop());
    int queued_bytes = 0;
    bool is_watched = generation->fd >= 0 && ioctl(generation->watch, FIONREAD, &queued_bytes) == 0;
    if (queued_bytes > 0)
        return true;
    /* inotify misses a move of a parent folder and another machine's writes, so the file is also
     * checked directly, though at most once a millisecond. */
    if (is_watched && now_ms == generation->path_checked_ms)
        return false;
    generation->path_checked_ms = now_ms;
    return read_number(generation) != generation->number ||
           (generation->fd >= 0 ? !file_is_at(generation->fd, generation->path)
                                : access(generation->path, R_OK) == 0);
}
