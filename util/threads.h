/* Counts the cores, and starts threads inside a program whose signals are not ours to take. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>

static inline unsigned usable_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores)
                                                           : CPU_SETSIZE;
}

/* The new thread has every signal blocked. False if it cannot be started. */
static inline bool thread_start_without_signals(pthread_t *thread, void *(*routine)(void *),
                                                void *data) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool is_started = pthread_create(thread, NULL, routine, data) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started;
}

/* Calls `routine` on this thread and on new ones, and waits for them all. There are at most `most`
 * calls, and one for each core; but always one, so any single call must be able to do all the work.
 */
static inline void run_on_threads(size_t most, void *(*routine)(void *), void *data) {
    enum { MOST_NEW_THREADS = 64 };
    pthread_t threads[MOST_NEW_THREADS];
    size_t started = 0, cores = usable_cores();
    while (started + 1 < most && started + 1 < cores && started < MOST_NEW_THREADS &&
           thread_start_without_signals(&threads[started], routine, data))
        started++;
    routine(data);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
