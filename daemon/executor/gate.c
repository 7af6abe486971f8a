#include "daemon/executor/gate.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "util/io.h"

/* A closing thread holds idle queues back for HOLD_US, then lets them run for RELEASE_US. */
enum { HOLD_US = 2000, RELEASE_US = 8000, POLL_US = 50 };

static pthread_mutex_t closer_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint busy_queues, stalled_queues, holds, closers;

bool gate_begin_work(void) {
    busy_queues++;
    if (holds == 0)
        return true;
    busy_queues--;
    return false;
}

void gate_end_work(void) {
    busy_queues--;
}

bool gate_is_wanted(void) {
    return closers > 0;
}

void gate_note_stall(bool is_stalled) {
    stalled_queues += is_stalled ? 1 : -1;
}

static bool falls_quiet_within(uint64_t limit_us) {
    for (uint64_t end = monotonic_us() + limit_us; busy_queues > 0; usleep(POLL_US)) {
        if (monotonic_us() >= end)
            return false;
    }
    return true;
}

bool gate_close(uint64_t patience_us) {
    uint64_t give_up = monotonic_us() + patience_us;
    if (stalled_queues > 0)
        return false;
    closers++;
    pthread_mutex_lock(&closer_lock);
    do {
        holds++;
        if (falls_quiet_within(HOLD_US))
            return true;
        holds--;
        falls_quiet_within(RELEASE_US);
    } while (monotonic_us() < give_up && stalled_queues == 0);
    pthread_mutex_unlock(&closer_lock);
    closers--;
    return false;
}

void gate_open(void) {
    assert(holds > 0 && closers > 0);
    holds--;
    pthread_mutex_unlock(&closer_lock);
    closers--;
}

void gate_seal(uint64_t patience_us) {
    closers++;
    holds++;
    falls_quiet_within(patience_us);
}
