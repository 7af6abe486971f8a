#include "client/lib/base/interrupt.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "client/lib/base/deadline.h"
#include "kcache.h"

/* A signal may go to another thread, or come just before a wait, so EINTR is not enough. */
enum { CHECK_PERIOD_MS = 100 };

static _Thread_local struct interruption this_thread;

/* Spares a program that sets no check the thread-local variable, which is allocated at first use.
 */
static atomic_bool has_any_check;

void kcache_set_interrupt_check(int (*check)(void *context), void *context) {
    if (!atomic_load_explicit(&has_any_check, memory_order_relaxed))
        has_any_check = true;
    this_thread = (struct interruption){.check = check, .context = context};
}

bool interrupt_has_check(void) {
    return atomic_load_explicit(&has_any_check, memory_order_relaxed) && this_thread.check;
}

bool call_is_interrupted(void) {
    return interrupt_has_check() && this_thread.is_interrupted;
}

bool call_is_in_forked_child(void) {
    return interrupt_has_check() && this_thread.is_in_child;
}

struct interruption interrupt_suspend(void) {
    struct interruption suspended = this_thread;
    this_thread = (struct interruption){0};
    return suspended;
}

void interrupt_resume(struct interruption suspended) {
    this_thread = suspended;
}

/* Calls that the check makes get a state of their own, and so cannot disturb the waiting call's. */
static void run_check(void) {
    pid_t process = getpid();
    struct interruption state = interrupt_suspend();
    bool says_yes = state.check(state.context) != 0;
    state.is_in_child = getpid() != process;
    state.is_interrupted = says_yes || state.is_in_child;
    state.due_us = deadline_in(CHECK_PERIOD_MS);
    interrupt_resume(state);
}

bool interrupt_check(bool was_signalled) {
    if (!interrupt_has_check())
        return false;
    if (this_thread.due_us == 0)
        this_thread.due_us = deadline_in(CHECK_PERIOD_MS);
    if (!this_thread.is_interrupted && (was_signalled || monotonic_us() >= this_thread.due_us))
        run_check();
    return this_thread.is_interrupted;
}

int interruptible_poll(struct pollfd *watch, uint64_t deadline) {
    for (bool was_signalled = false; !interrupt_check(was_signalled);) {
        uint64_t due = interrupt_has_check() ? this_thread.due_us : NO_DEADLINE;
        int ready =
            poll(watch, watch != NULL, deadline_remaining_ms(deadline_earlier(deadline, due)));
        was_signalled = ready < 0 && errno == EINTR;
        if (ready < 0 && !was_signalled)
            return -errno;
        if (ready > 0 || (ready == 0 && deadline_remaining_ms(deadline) == 0))
            return ready;
    }
    return -EINTR;
}

int interruptible_lock(pthread_mutex_t *mutex) {
    if (pthread_mutex_trylock(mutex) == 0)
        return 0;
    if (!interrupt_has_check())
        return -pthread_mutex_lock(mutex);
    while (!interrupt_check(false)) {
        uint64_t until_us = clock_us(CLOCK_REALTIME) + CHECK_PERIOD_MS * 1000ULL;
        struct timespec until = {(time_t)(until_us / 1000000), (long)(until_us % 1000000 * 1000)};
        int result = pthread_mutex_timedlock(mutex, &until);
        if (result != ETIMEDOUT)
            return -result;
    }
    return -EINTR;
}

bool interrupt_end_call(void) {
    if (!interrupt_has_check())
        return false;
    bool was_interrupted = this_thread.is_interrupted;
    kcache_set_interrupt_check(this_thread.check, this_thread.context);
    return was_interrupted;
}
