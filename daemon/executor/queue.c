/*
 * The thread never waits inside the driver, so it notices new commands, finished ones and its own
 * end alike. It polls while news is likely, naps for longer as a kernel goes on, and with nothing
 * to do sleeps until the client rings.
 */
#include "daemon/executor/queue.h"

#include <sys/socket.h>
#include <unistd.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/commands.h"
#include "daemon/executor/driver.h"
#include "daemon/executor/gate.h"
#include "daemon/executor/output.h"
#include "daemon/executor/shutdown.h"
#include "daemon/executor/watchdog.h"

enum {
    COMMANDS_PER_MARKER = 64,
    IDLE_SPIN_US = 200,
    WORK_SPIN_US = 1000,
    HEALTH_CHECK_AFTER_US = 100,
    STALL_US = 20 * 1000,
    NAP_FRACTION = 64, /* of the wait so far */
    LONGEST_NAP_US = 2000,
    JOIN_RETRY_NS = 100 * 1000 * 1000,
};

/* With no marker, nobody would ever learn that the work is done. */
void queue_mark(struct queue *queue) {
    struct backlog *backlog = &queue->backlog;
    if (backlog->marked == backlog->added)
        return;
    launches_flush(queue);
    backlog->marked = backlog->added;
    int result = cuda.cuStreamWriteValue32_v2(queue_stream(queue)->handle, queue->progress_address,
                                              backlog->marked, 0);
    if (result != 0)
        end_for_fault(result);
}

void queue_note(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms) {
    struct backlog *backlog = &queue->backlog;
    backlog_add(backlog, (struct issued){queue->consumed, kernel, deadline_ms, 0});
    if (deadline_ms > 0)
        watchdog_wake();
}

static void publish(struct queue *queue, uint64_t position) {
    if (queue->launches > 0)
        gauge->launches += queue->launches;
    queue->launches = 0;
    ring_finish(queue->memory, position);
}

static void settle_debts(struct queue *queue) {
    float milliseconds = 0;
    /* Only a synchronizing call has the driver write out what kernels printed. */
    int result = cuda.cuStreamSynchronize(queue_stream(queue)->handle);
    if (result != 0)
        end_for_fault(result);
    if (queue->owes_time) {
        cuda.cuEventElapsedTime(&milliseconds, queue->timer_events[0], queue->timer_events[1]);
        queue->memory->timed_ns = (uint64_t)((double)milliseconds * 1e6);
    }
    if (queue->owes_text) {
        output_deliver();
        queue->session->printing_queues--;
    }
    queue->owes_text = queue->owes_time = false;
}

static void end_work(struct queue *queue) {
    if (queue->owes_text || queue->owes_time)
        settle_debts(queue);
    publish(queue, queue->consumed);
    queue->must_drain = false;
    stream_return(&queue->borrower);
    queue->is_at_work = false;
    gate_end_work();
}

static void note_progress(struct queue *queue) {
    if (queue->is_stalled)
        gate_note_stall(false);
    queue->is_stalled = false;
    queue->no_progress_since_us = 0;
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
    uint64_t end = backlog_retire(&queue->backlog);
    if (end != 0)
        note_progress(queue);
    if (end != 0 && backlog_size(&queue->backlog) == 0)
        end_work(queue);
    else if (end != 0 && !queue->owes_text && !queue->owes_time)
        publish(queue, end);
    return end != 0;
}

static bool may_begin(struct queue *queue) {
    if (queue->is_stopping)
        return false;
    if (queue->is_at_work) {
        bool has_had_turn = queue->backlog.added - queue->work_began_at >= BACKLOG_CAPACITY;
        return !queue->must_drain && !gate_is_wanted() && !(has_had_turn && streams_are_wanted()) &&
               backlog_size(&queue->backlog) < BACKLOG_CAPACITY;
    }
    if (!stream_borrow(&queue->borrower) || !gate_begin_work())
        return false;
    queue->work_began_at = queue->backlog.added;
    queue->is_at_work = true;
    return true;
}

void queue_refuse(struct queue *queue, const struct problem *problem) {
    struct queue_memory *memory = queue->memory;
    if (memory->refusal != 0)
        return;
    memcpy(memory->refusal_text, problem->text, strlen(problem->text) + 1);
    memory->refusal = problem->code;
}

static void expel(struct queue *queue) {
    mailbox_close(queue->session->mailbox, MAILBOX_FAILED,
                  "this process overwrote a queue's shared memory, so the executor dropped it");
    queue->is_stopping = true;
    shutdown(queue->session->channel.socket, SHUT_RD);
    ring_wake_client(queue->memory);
}

static bool begin_command(struct queue *queue) {
    struct backlog *backlog = &queue->backlog;
    struct problem problem;
    uint64_t waiting = queue->memory->submitted - queue->consumed;
    if (waiting == 0 || !may_begin(queue))
        return false;
    if (!command_take(queue, waiting))
        expel(queue);
    else if (!command_perform(queue, &problem))
        queue_refuse(queue, &problem);
    if (backlog_size(backlog) == 0)
        end_work(queue);
    else
        backlog_extend(backlog, queue->consumed);
    if (backlog->added - backlog->marked >= COMMANDS_PER_MARKER)
        queue_mark(queue);
    return true;
}

static void wait_a_little(struct queue *queue, uint64_t waited_us) {
    bool has_commands = queue->memory->submitted != queue->consumed;
    if (!has_commands && !queue->is_at_work && (queue->borrower.is_in_line || queue_stream(queue)))
        stream_return(
            &queue->borrower); /* a client that takes its commands back must not keep one */
    uint64_t nap_us = waited_us / NAP_FRACTION;
    nap_us = nap_us < LONGEST_NAP_US ? nap_us : LONGEST_NAP_US;
    if (queue->is_at_work && waited_us >= HEALTH_CHECK_AFTER_US) {
        int result = cuda.cuStreamQuery(queue_stream(queue)->handle);
        if (result != 0 && result != CUDA_ERROR_NOT_READY)
            end_for_fault(result);
        if (result == 0)
            *queue->backlog.progress = queue->backlog.marked;
        if (result == 0 || waited_us < WORK_SPIN_US) {
            spin_once(waited_us);
            return;
        }
    }
    if (waited_us < IDLE_SPIN_US)
        spin_once(waited_us);
    else if (has_commands)
        usleep((useconds_t)nap_us);
    else
        ring_await_submit(queue->memory, queue->consumed, queue->is_at_work ? nap_us : 0);
}

static void run(void *thing) {
    struct queue *queue = thing;
    for (uint64_t quiet_since = 0; queue->is_at_work || !queue->is_stopping;) {
        bool has_retired = retire_finished(queue);
        if (begin_command(queue) || has_retired) {
            quiet_since = 0;
            continue;
        }
        /* A full backlog has markers enough, and more would only cost the GPU time. */
        if (backlog_size(&queue->backlog) < BACKLOG_CAPACITY)
            queue_mark(queue);
        uint64_t now = monotonic_us();
        quiet_since = quiet_since ? quiet_since : now;
        if (queue->is_at_work)
            note_no_progress(queue, now);
        wait_a_little(queue, now - quiet_since);
    }
    stream_return(&queue->borrower);
}

bool queue_start(struct queue *queue, struct session *session, uint64_t position,
                 struct problem *problem) {
    queue->session = session;
    queue->consumed = position;
    queue->memory->submitted = position;
    queue->memory->finished = position;
    return driver_thread_start(&queue->thread, run, queue, problem);
}

void queue_stop(struct queue *queue) {
    queue->is_stopping = true;
    ring_wake_executor(queue->memory);
}

/* The thread may have been about to sleep, and the client can undo a wake-up, so it is repeated. */
void queue_join(struct queue *queue) {
    struct timespec until;
    do {
        queue_stop(queue);
        uint64_t until_ns = clock_us(CLOCK_REALTIME) * 1000 + JOIN_RETRY_NS;
        until = (struct timespec){(time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000)};
    } while (pthread_timedjoin_np(queue->thread, NULL, &until) != 0);
}
