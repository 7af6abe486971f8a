#include "daemon/executor/gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "util/io.h"

/* Idle queues are held back for a moment only, and then have several times as long. */
enum { HOLD_US = 2000, RELEASE_US = 8000, POLL_US = 50 };

static pthread_mutex_t closer_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint queues_at_work, stalled_queues, holds, closers;

bool gate_begin_work(void) {
    queues_at_work++;
    if (holds == 0)
        return true;
    queues_at_work--;
    return false;
}

void gate_end_work(void) {
    queues_at_work--;
}

bool gate_is_wanted(void) {
    return closers > 0;
}

void gate_note_stall(bool is_stalled) {
    if (is_stalled)
        stalled_queues++;
    else
        stalled_queues--;
}

static bool falls_quiet_within(uint64_t limit_us) {
    for (uint64_t end = monotonic_us() + limit_us; queues_at_work > 0; usleep(POLL_US)) {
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
    holds--;
    pthread_mutex_unlock(&closer_lock);
    closers--;
}

void gate_seal(uint64_t patience_us) {
    closers++;
    holds++;
    falls_quiet_within(patience_us);
}
