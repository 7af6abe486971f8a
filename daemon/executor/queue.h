/*
 * A queue carries one client's commands from a ring (proto/ring.h) to a CUDA stream. It has a
 * thread of its own (queue_thread.c), which checks each command (commands.c), gives it to the
 * stream (issue.c) and tracks it until the GPU has finished it (backlog.h).
 */
#pragma once

#include "daemon/executor/pinned.h"
#include "daemon/executor/session.h"
#include "daemon/executor/streams.h"

enum { MOST_BATCHED_ARGUMENT_BYTES = 256 };

/* Launches that are in the backlog, but are held back in case enough follow to fill a graph. */
struct batch {
    size_t count;
    struct {
        const struct kernel *kernel;
        struct launch_command launch;
        char args[MOST_BATCHED_ARGUMENT_BYTES];
    } members[GRAPH_LENGTH];
};

struct queue {
    struct session *session;
    int memory_fd; /* -1 once it has been sent to the client */
    struct pinned *pinned;
    void *timer_events[2];     /* start and stop */
    uint64_t progress_address; /* the GPU's address for the backlog's `progress` */
    pthread_t thread;
    atomic_bool is_stopping;
    struct borrower borrower;
    struct queue_state state;

    /* Only the queue's thread uses the members below. */
    bool is_stalled; /* as reported to gate_note_stall */
    uint64_t no_progress_since_us;
    uint64_t consumed;         /* the position in the ring after the last command taken */
    uint64_t launches;         /* not yet added to the gauge */
    uint32_t work_began_at;    /* the backlog's `added` when the queue became busy */
    bool owes_text, owes_time; /* printed text or the timer's reading must precede `finished` */
    bool must_drain;           /* take no more commands until the backlog is empty */
    struct batch batch;
    _Alignas(8) char command[MOST_COMMAND_BYTES]; /* a private copy of the current command */
};

/* Returns a queue that has no thread yet. */
struct queue *queue_take(struct problem *problem);
/* The thread must have been joined, if it was started. Accepts NULL. */
void queue_free(struct queue *queue);
/* Makes a spare for queue_take, because pinning a queue's memory takes milliseconds. */
void queues_restock(void);

/* Reports a refused command to the client, unless an earlier refusal is still unread. */
void queue_refuse(struct queue *queue, const struct problem *problem);

/* The stream that a busy queue has borrowed. */
static inline struct stream *queue_stream(const struct queue *queue) {
    return queue->borrower.stream;
}
