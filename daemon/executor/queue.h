/* A ring, and the thread that carries commands from it to a stream. */
#pragma once

#include "daemon/executor/backlog.h"
#include "daemon/executor/launches.h"
#include "daemon/executor/session.h"
#include "daemon/executor/streams.h"

struct queue {
    struct session *session;
    struct queue_memory *memory;
    int memory_fd; /* until the client has it */
    struct pinned *pinned;
    struct borrower borrower;
    void *timer_events[2];
    uint64_t progress_address; /* the backlog's, as the GPU sees it */
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool is_at_work; /* as the gate counts it */

    atomic_bool is_timing;

    /* The rest is its thread's. */
    bool is_stalled; /* as the gate counts it */
    uint64_t no_progress_since_us;
    uint64_t consumed;
    uint64_t launches;      /* that the gauge does not have yet */
    uint32_t work_began_at; /* a count of the backlog's */

    /* What must be done when the backlog has run out, before the client hears of its end. */
    bool owes_text, owes_time;
    bool must_drain;
    struct backlog backlog;
    struct batch batch;
    _Alignas(8) char command[MOST_COMMAND_BYTES];
};

/* queue_setup.c. A queue that has not started, made ahead if there is one. NULL on failure. */
struct queue *queue_take(struct problem *problem);
void queue_free(struct queue *queue);
void queues_restock(void);

bool queue_start(struct queue *queue, struct session *session, uint64_t position,
                 struct problem *problem);
/* It begins no more commands. */
void queue_stop(struct queue *queue);
/* Stops it, and waits for those that it has begun. */
void queue_join(struct queue *queue);

/* The rest is for its own thread, while it is at work. */
static inline struct stream *queue_stream(const struct queue *queue) {
    return queue->borrower.stream;
}

/* Tells the client, unless it has yet to hear of an earlier refusal. */
void queue_refuse(struct queue *queue, const struct problem *problem);

/* Notes a command that goes to the stream, and has the GPU report the end of all so far. */
void queue_note(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms);
void queue_mark(struct queue *queue);
