/*
 * A queue is idle or busy. To become busy it borrows a stream and passes the gate, and it gives
 * both back when its backlog is empty. It lets the backlog run out early when a thread wants the
 * gate, or when other queues wait for a stream and this queue has issued a full backlog.
 *
 * The thread never waits for a kernel inside the driver, so it notices new commands, finished
 * commands and a request to stop alike. It spins while one of those is likely, naps for longer as a
 * kernel runs on, and when idle sleeps on the ring's futex until the client submits.
 */
#include "daemon/executor/queue_thread.h"

#include <sys/socket.h>
#include <unistd.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/commands.h"
#include "daemon/executor/gate.h"
#include "daemon/executor/issue.h"
#include "daemon/executor/output.h"
#include "daemon/executor/shutdown.h"

enum {
    COMMANDS_PER_MARKER = 64,
    IDLE_SPIN_US = 200,
    WORK_SPIN_US = 1000,
    HEALTH_CHECK_AFTER_US = 100,
    STALL_US = 20 * 1000,
    NAP_FRACTION = 64, /* a nap lasts this fraction of the wait so far */
    LONGEST_NAP_US = 2000,
    JOIN_RETRY_NS = 100 * 1000 * 1000,
};

static void publish(struct queue *queue, uint64_t position) {
    if (queue->launches > 0)
        gauge->launches += queue->launches;
    queue->launches = 0;
    ring_finish(queue->state.memory, position);
}

static void deliver_text_and_time(struct queue *queue) {
    float milliseconds = 0;
    /* The driver writes out what kernels printed only during a synchronizing call. */
    int result = cuda.cuStreamSynchronize(queue_stream(queue)->handle);
    if (result != 0)
        shutdown_for_fault(result);
    if (queue->owes_time) {
        cuda.cuEventElapsedTime(&milliseconds, queue->timer_events[0], queue->timer_events[1]);
        queue->state.memory->timed_ns = (uint64_t)((double)milliseconds * 1e6);
    }
    if (queue->owes_text) {
        output_deliver();
        queue->session->printing_queues--;
    }
    queue->owes_text = queue->owes_time = false;
}

static void end_work(struct queue *queue) {
    if (queue->owes_text || queue->owes_time)
        deliver_text_and_time(queue);
    publish(queue, queue->consumed);
    queue->must_drain = false;
    stream_return(&queue->borrower);
    queue->state.is_busy = false;
    gate_end_work();
}

static void note_no_progress(struct queue *queue, uint64_t now) {
    if (queue->no_progress_since_us == 0)
        queue->no_progress_since_us = now;
    if (!queue->is_stalled && now - queue->no_progress_since_us >= STALL_US) {
        queue->is_stalled = true;
        gate_note_stall(true);
    }
}

static bool retire_finished(struct queue *queue) {
    uint64_t end = backlog_retire(&queue->state.backlog);
    if (end == 0)
        return false;
    if (queue->is_stalled)
        gate_note_stall(false);
    queue->is_stalled = false;
    queue->no_progress_since_us = 0;
    if (backlog_size(&queue->state.backlog) == 0)
        end_work(queue);
    else if (!queue->owes_text && !queue->owes_time)
        publish(queue, end);
    return true;
}

static bool may_begin(struct queue *queue) {
    if (queue->is_stopping)
        return false;
    if (queue->state.is_busy) {
        bool has_had_turn = queue->state.backlog.added - queue->work_began_at >= BACKLOG_CAPACITY;
        return !queue->must_drain && !gate_is_wanted() && !(has_had_turn && streams_are_wanted()) &&
               backlog_size(&queue->state.backlog) < BACKLOG_CAPACITY;
    }
    if (!stream_borrow(&queue->borrower) || !gate_begin_work())
        return false;
    queue->work_began_at = queue->state.backlog.added;
    queue->state.is_busy = true;
    return true;
}

/* Ends the session of a client whose ring does not hold whole commands. */
static void drop_client(struct queue *queue) {
    mailbox_close(queue->session->mailbox, MAILBOX_FAILED,
                  "this process overwrote a queue's shared memory, so the executor dropped it");
    queue->is_stopping = true;
    shutdown(queue->session->channel.socket, SHUT_RD);
    ring_wake_client(queue->state.memory);
}

static bool begin_command(struct queue *queue) {
    struct backlog *backlog = &queue->state.backlog;
    struct problem problem;
    uint64_t waiting = queue->state.memory->submitted - queue->consumed;
    if (waiting == 0 || !may_begin(queue))
        return false;
    if (!command_take(queue, waiting))
        drop_client(queue);
    else if (!command_perform(queue, &problem))
        queue_refuse(queue, &problem);
    if (backlog_size(backlog) == 0)
        end_work(queue);
    else
        backlog_extend(backlog, queue->consumed);
    if (backlog->added - backlog->marked >= COMMANDS_PER_MARKER)
        issue_marker(queue);
    return true;
}

static void wait_a_little(struct queue *queue, uint64_t waited_us) {
    bool has_commands = queue->state.memory->submitted != queue->consumed;
    /* A client that moves `submitted` back must not keep a stream from other queues. */
    if (!has_commands && !queue->state.is_busy &&
        (queue->borrower.is_waiting || queue_stream(queue)))
        stream_return(&queue->borrower);
    uint64_t nap_us = waited_us / NAP_FRACTION;
    nap_us = nap_us < LONGEST_NAP_US ? nap_us : LONGEST_NAP_US;
    if (queue->state.is_busy && waited_us >= HEALTH_CHECK_AFTER_US) {
        bool is_idle = shutdown_if_faulted(queue_stream(queue)->handle);
        if (is_idle) /* repairs the count, in case a kernel has overwritten it */
            *queue->state.backlog.progress = queue->state.backlog.marked;
        if (is_idle || waited_us < WORK_SPIN_US) {
            spin_once(waited_us);
            return;
        }
    }
    if (waited_us < IDLE_SPIN_US)
        spin_once(waited_us);
    else if (has_commands)
        usleep((useconds_t)nap_us);
    else
        ring_await_submit(queue->state.memory, queue->consumed, queue->state.is_busy ? nap_us : 0);
}

static void run(void *argument) {
    struct queue *queue = argument;
    for (uint64_t quiet_since = 0; queue->state.is_busy || !queue->is_stopping;) {
        bool has_retired = retire_finished(queue);
        if (begin_command(queue) || has_retired) {
            quiet_since = 0;
            continue;
        }
        /* A full backlog has enough markers already, and each marker costs time on the GPU. */
        if (backlog_size(&queue->state.backlog) < BACKLOG_CAPACITY)
            issue_marker(queue);
        uint64_t now = monotonic_us();
        quiet_since = quiet_since ? quiet_since : now;
        if (queue->state.is_busy)
            note_no_progress(queue, now);
        wait_a_little(queue, now - quiet_since);
    }
    stream_return(&queue->borrower);
}

bool queue_thread_start(struct queue *queue, struct session *session, uint64_t position,
                        struct problem *problem) {
    queue->session = session;
    queue->consumed = position;
    queue->state.memory->submitted = position;
    queue->state.memory->finished = position;
    return driver_thread_start(&queue->thread, run, queue, problem);
}

void queue_thread_stop(struct queue *queue) {
    queue->is_stopping = true;
    ring_wake_executor(queue->state.memory);
}

/* Wakes the thread repeatedly: it may have been about to sleep, and the client can undo a wake. */
void queue_thread_join(struct queue *queue) {
    struct timespec until;
    do {
        queue_thread_stop(queue);
        uint64_t until_ns = clock_us(CLOCK_REALTIME) * 1000 + JOIN_RETRY_NS;
        until = (struct timespec){(time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000)};
    } while (pthread_timedjoin_np(queue->thread, NULL, &until) != 0);
}
