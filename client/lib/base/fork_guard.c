#include "client/lib/base/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include "client/lib/base/interrupt.h"
#include "util/io.h"
#include "util/vector.h"

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(int) guarded;
static unsigned forks;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void close_all_in_child(void) {
    vector_for_each (fd, &guarded)
        close(*fd);
    guarded.count = 0;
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
    pthread_once(&handlers_once, install_handlers);
    *fd = fd_above_standard(*fd);
    if (*fd < 0)
        return false;
    take_lock();
    guarded.failed = false;
    if (!vector_push(&guarded, *fd))
        fd_close(fd);
    release_lock();
    return *fd >= 0;
}

static void forget(int fd) {
    for (size_t i = guarded.count; i-- > 0;) {
        if (guarded.items[i] == fd) {
            guarded.items[i] = guarded.items[--guarded.count];
            break;
        }
    }
}

void fork_guard_remove(int fd) {
    if (call_is_in_forked_child())
        return;
    take_lock();
    forget(fd);
    release_lock();
}

void fork_guard_close(int *fd) {
    if (call_is_in_forked_child()) /* the fork has closed it, and its number may be in use again */
        *fd = -1;
    take_lock();
    forget(*fd);
    fd_close(fd);
    release_lock();
}
