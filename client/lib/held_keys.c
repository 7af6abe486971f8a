#include "client/lib/held_keys.h"

#include <pthread.h>

static pthread_once_t handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, held_key) keys;

/* Unlike a pthread_t, a thread's number never passes to a later thread. It is 0 until needed. */
static _Thread_local uint64_t this_thread;
static uint64_t last_thread;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void disown_keys_in_child(void) {
    this_thread = 0;
    release_lock();
}

static void install_handlers(void) {
    pthread_atfork(take_lock, release_lock, disown_keys_in_child);
}

void held_key_add(struct held_key *key, struct buffer bytes) {
    pthread_once(&handlers_once, install_handlers);
    take_lock();
    if (this_thread == 0)
        this_thread = ++last_thread;
    *key = (struct held_key){.thread = this_thread, .bytes = bytes};
    LIST_INSERT_HEAD(&keys, key, link);
    release_lock();
}

void held_key_remove(struct held_key *key) {
    take_lock();
    LIST_REMOVE(key, link);
    release_lock();
    buffer_free(&key->bytes);
}

bool this_thread_holds_key(struct span bytes) {
    if (this_thread == 0)
        return false;
    take_lock();
    struct held_key *key = LIST_FIRST(&keys);
    while (key && !(key->thread == this_thread && span_equal(buffer_span(&key->bytes), bytes)))
        key = LIST_NEXT(key, link);
    release_lock();
    return key != NULL;
}
