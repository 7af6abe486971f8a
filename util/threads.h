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

enum { MOST_NEW_THREADS = 64 };

struct thread_group {
    pthread_t threads[MOST_NEW_THREADS];
    size_t count;
};

/* Calls `routine` on each of `wanted` new threads, or on as many as can be started. */
static inline void thread_group_start(struct thread_group *group, size_t wanted,
                                      void *(*routine)(void *), void *data) {
    group->count = 0;
    while (group->count < wanted && group->count < MOST_NEW_THREADS &&
           thread_start_without_signals(&group->threads[group->count], routine, data))
        group->count++;
}

static inline void thread_group_join(struct thread_group *group) {
    while (group->count > 0)
        pthread_join(group->threads[--group->count], NULL);
}

static inline size_t at_most_cores(size_t count) {
    size_t cores = usable_cores();
    return count < cores ? count : cores;
}

/* Calls `routine` on this thread and on new ones, and waits for them all. There are at most `most`
 * calls, and one for each core; but always one, so any single call must be able to do all the work.
 */
static inline void run_on_threads(size_t most, void *(*routine)(void *), void *data) {
    struct thread_group group;
    thread_group_start(&group, most > 0 ? at_most_cores(most) - 1 : 0, routine, data);
    routine(data);
    thread_group_join(&group);
}
