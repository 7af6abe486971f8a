/*
 * Lets the program end a wait, through the check that it gave to kcache_set_interrupt_check. Every
 * wait in the library goes through this file.
 *
 * Once the check has said yes, the call is *interrupted*: each of its later waits fails at once,
 * and the check is not asked again. So code that retries after an error, or ignores one, needs no
 * case of its own. That state lasts until the public function ends, in error_raise.
 *
 * The check is the program's code. It may call the library, and it may fork. If the child returns
 * from the check, its copy of the call is interrupted, and must unwind without touching what it
 * shares with the parent.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The state of one thread. */
struct interruption {
    int (*check)(void *context);
    void *context;
    uint64_t due_us; /* when to ask the check next; 0 before the call's first wait */
    bool is_interrupted, is_in_child;
};

bool interrupt_has_check(void);
bool call_is_interrupted(void);
/* True in a child that the check has forked, and that has returned into the call. */
bool call_is_in_forked_child(void);

/* Asks the check if that is due, or if `was_signalled`. Returns call_is_interrupted(). */
bool interrupt_check(bool was_signalled);

/* Waits for `watch`, or only for the deadline if that is NULL. Returns 1 if `watch` is ready, 0 at
 * the deadline, or -errno. -EINTR means that the call is interrupted, and not just any signal. */
int interruptible_poll(struct pollfd *watch, uint64_t deadline);

/* Returns 0, -EINTR, or -EDEADLK if this thread holds the mutex and the mutex checks for errors. */
int interruptible_lock(pthread_mutex_t *mutex);

/* Between these two, the thread has no check. */
struct interruption interrupt_suspend(void);
void interrupt_resume(struct interruption suspended);

/* Readies the thread for its next call. Returns whether the call that ends was interrupted. */
bool interrupt_end_call(void);
