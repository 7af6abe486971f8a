#include "daemon/remote/async_connect.h"

#include <errno.h>
#include <fcntl.h>
#include <hiredis.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/base/alloc.h"
#include "util/io.h"

struct dialing {
    atomic_uint references; /* the caller's and the thread's */
    struct remote_address address;
    struct timeval timeout;
    sem_t has_ended;
    redisContext *context;
};

void dialing_free(struct dialing *dialing) {
    if (!dialing || atomic_fetch_sub(&dialing->references, 1) > 1)
        return;
    redisFree(dialing->context);
    sem_destroy(&dialing->has_ended);
    free(dialing);
}

static void *connect_blocking(void *argument) {
    struct dialing *dialing = argument;
    const struct remote_address *address = &dialing->address;
    redisContext *context = dialing->context =
        address->host[0] ? redisConnectWithTimeout(address->host, address->port, dialing->timeout)
                         : redisConnectUnixWithTimeout(address->path, dialing->timeout);
    if (!context)
        out_of_memory();
    if (!context->err) {
        fcntl(context->fd, F_SETFD, FD_CLOEXEC);
        fcntl(context->fd, F_SETFL, O_NONBLOCK);
        context->flags &= ~REDIS_BLOCK;
    }
    sem_post(&dialing->has_ended);
    dialing_free(dialing);
    return NULL;
}

struct dialing *dialing_start(const struct remote_address *address, unsigned timeout_ms) {
    struct dialing *dialing = must_alloc(sizeof *dialing);
    pthread_t thread;
    dialing->references = 2;
    dialing->address = *address;
    dialing->timeout = (struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    sem_init(&dialing->has_ended, 0, 0);
    int error = pthread_create(&thread, NULL, connect_blocking, dialing);
    if (error != 0) {
        free(dialing);
        errno = error;
        return NULL;
    }
    pthread_detach(thread);
    return dialing;
}

redisContext *dialing_take(struct dialing *dialing, unsigned wait_ms) {
    uint64_t end_us = monotonic_us() + wait_ms * 1000ULL;
    struct timespec end = {(time_t)(end_us / 1000000), (long)(end_us % 1000000 * 1000)};
    if (sem_clockwait(&dialing->has_ended, CLOCK_MONOTONIC, &end) < 0)
        return NULL;
    redisContext *context = dialing->context;
    dialing->context = NULL;
    return context;
}
