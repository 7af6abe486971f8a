#include "daemon/executor/deferred_work.h"

#include <unistd.h>

#include "daemon/executor/driver.h"
#include "daemon/executor/gate.h"
#include "util/list.h"

enum { DELAY_US = 5000, GATE_PATIENCE_US = 20 * 1000, RETRY_US = 250 * 1000 };

struct release {
    struct list node;
    void (*perform)(void *);
    void *resource;
    enum charge kind;
    uint64_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static struct list releases = {&releases, &releases};
static bool wants_restock;
static void (*restock_spares)(void);

static void perform_releases(void) {
    struct list due;
    pthread_mutex_lock(&lock);
    list_move(&due, &releases);
    pthread_mutex_unlock(&lock);
    for (struct list *item; (item = list_pop(&due));) {
        struct release *release = CONTAINER_OF(item, struct release, node);
        release->perform(release->resource);
        unreleased_bytes[release->kind] -= release->bytes;
        free(release);
    }
}

static void run(void *unused) {
    (void)unused;
    for (uint64_t next_try_us = 0;;) {
        pthread_mutex_lock(&lock);
        while (!wants_restock && list_is_empty(&releases))
            pthread_cond_wait(&has_work, &lock);
        bool restocks = wants_restock, has_releases = !list_is_empty(&releases);
        wants_restock = false;
        pthread_mutex_unlock(&lock);

        usleep(DELAY_US);
        if (restocks)
            restock_spares();
        if (!has_releases || monotonic_us() < next_try_us)
            continue;
        if (gate_close(GATE_PATIENCE_US)) {
            perform_releases();
            gate_open();
        } else {
            next_try_us = monotonic_us() + RETRY_US;
        }
    }
}

bool deferred_work_start(void (*restock)(void), struct problem *problem) {
    pthread_t thread;
    restock_spares = restock;
    return driver_thread_start(&thread, run, NULL, problem);
}

void deferred_work_release(void (*perform)(void *), void *resource, enum charge kind,
                           uint64_t bytes) {
    struct release *release = must_alloc(sizeof *release);
    *release =
        (struct release){.perform = perform, .resource = resource, .kind = kind, .bytes = bytes};
    unreleased_bytes[kind] += bytes;
    pthread_mutex_lock(&lock);
    list_append(&releases, &release->node);
    pthread_cond_signal(&has_work);
    pthread_mutex_unlock(&lock);
}

void deferred_work_restock(void) {
    pthread_mutex_lock(&lock);
    wants_restock = true;
    pthread_cond_signal(&has_work);
    pthread_mutex_unlock(&lock);
}
