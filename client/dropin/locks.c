#include "client/dropin/locks.h"

#include <pthread.h>

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t locks[LOCKS] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                       PTHREAD_MUTEX_INITIALIZER};

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static void take_all(void) {
    pthread_rwlock_wrlock(&fork_lock);
    for (int lock = 0; lock < LOCKS; lock++)
        pthread_mutex_lock(&locks[lock]);
}

static void release_all(void) {
    for (int lock = 0; lock < LOCKS; lock++)
        pthread_mutex_unlock(&locks[lock]);
}

static void release_in_parent(void) {
    release_all();
    pthread_rwlock_unlock(&fork_lock);
}

static void release_in_child(void) {
    release_all();
    /* Unlocking would fail: the lock knows its writer by a thread id, which the fork changed. */
    pthread_rwlock_init(&fork_lock, NULL);
}

static void install_handlers(void) {
    pthread_atfork(take_all, release_in_parent, release_in_child);
}

void lock_take(enum lock lock) {
    pthread_once(&handlers_once, install_handlers);
    pthread_mutex_lock(&locks[lock]);
}

void lock_release(enum lock lock) {
    pthread_mutex_unlock(&locks[lock]);
}

void lock_out_forks(void) {
    pthread_once(&handlers_once, install_handlers);
    pthread_rwlock_rdlock(&fork_lock);
}

void lock_allow_forks(void) {
    pthread_rwlock_unlock(&fork_lock);
}
