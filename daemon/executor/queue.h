/* A ring, a stream, and the thread that carries commands from one to the other. */
#pragma once

#include "daemon/executor/backlog.h"
#include "daemon/executor/tenant.h"

struct queue {
    struct tenant *tenant;
    struct queue_memory *memory;
    int memory_fd; /* until the client has it */
    struct pinned *pinned;
    void *stream;
    void *timer_events[2];
    uint64_t progress_address; /* the backlog's, as the GPU sees it */
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool is_at_work; /* as the gate counts it */

    /* The rest is its thread's. */
    uint64_t consumed;
    uint64_t launches; /* that the gauge does not have yet */
    bool is_timing;
    /* What must be done when the backlog has run out, before the client hears of its end. */
    bool owes_text, owes_time;
    bool must_drain;
    struct backlog backlog;
    _Alignas(8) char command[MOST_COMMAND_BYTES];
};

/* queue_setup.c. A queue that has not started, made ahead if there is one. NULL on failure. */
struct queue *queue_take(struct problem *problem);
void queue_free(struct queue *queue);
void queues_restock(void);

bool queue_start(struct queue *queue, struct tenant *tenant, uint64_t position,
                 struct problem *problem);
/* It begins no more commands. */
void queue_stop(struct queue *queue);
/* Stops it, and waits for those that it has begun. */
void queue_join(struct queue *queue);

/* For commands.c: notes a command that is given to the stream, and has the GPU report its end. */
void queue_note(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms);
void queue_mark(struct queue *queue);
