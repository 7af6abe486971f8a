#include "client/lib/gpu/fork_guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "util/io.h"

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer guarded; /* of int */
static unsigned forks;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void close_all_in_child(void) {
    for (size_t at = 0; at < guarded.size; at += sizeof(int))
        close(*(int *)(guarded.data + at));
    guarded.size = 0;
    forks++;
    release_lock();
}

static void install_handlers(void) {
    pthread_atfork(take_lock, release_lock, close_all_in_child);
}

unsigned fork_count(void) {
    pthread_once(&handlers_once, install_handlers);
    return forks;
}

bool fork_guard_add(int *fd) {
    *fd = fd_above_standard(*fd);
    if (*fd < 0)
        return false;
    take_lock();
    guarded.failed = false;
    buffer_append(&guarded, span_of(fd, sizeof *fd));
    if (guarded.failed)
        fd_close(fd);
    release_lock();
    return *fd >= 0;
}

void fork_guard_close(int *fd) {
    take_lock();
    int *all = (int *)guarded.data;
    for (size_t count = guarded.size / sizeof *fd, i = count; i-- > 0;) {
        if (all[i] == *fd) {
            all[i] = all[count - 1];
            guarded.size -= sizeof *fd;
            break;
        }
    }
    fd_close(fd);
    release_lock();
}
