/* The client's end of a ring: putting commands in, and waiting for them. */
#pragma once

#include "client/lib/gpu/gpu.h"

enum { STAGING_SEGMENTS = 4, SEGMENT_BYTES = STAGING_BYTES / STAGING_SEGMENTS };

struct kcache_queue {
    kcache_gpu *gpu;
    uint32_t slot;
    /* The next executor's takes its place at the same address, so waiters need no lock for it. */
    struct queue_memory *memory;
    uint64_t submitted;
    uint64_t known_finished; /* or dropped */
    unsigned waiters;
    bool is_closed; /* it stays until its work is finished */
    bool has_lost_work;
    bool is_timing;

    pthread_mutex_t staging_lock; /* taken before the gpu's */
    size_t segment, segment_used;
    uint64_t segment_busy_until[STAGING_SEGMENTS];
};

bool queue_has_work(kcache_queue *queue);
bool queue_has_room(kcache_queue *queue, size_t size);

/* Each of these waits, for the call's queue. */
kcache_error *queue_make_room(struct call *call, size_t size);
kcache_error *queue_push(struct call *call, const struct command_header *command);
kcache_error *queue_wait(struct call *call, uint64_t position);
/* The same, and then reports a command that the executor refused. */
kcache_error *queue_confirm(struct call *call, uint64_t position);
kcache_error *queue_mark(struct call *call);
kcache_error *queue_sync(struct call *call);

/* To push in pieces: with room made, write them, and then submit the whole. */
void queue_write(kcache_queue *queue, size_t offset, const void *bytes, size_t size);
void queue_submit(kcache_queue *queue, size_t size);

/* Waits for what all of the gpu's queues hold now. */
kcache_error *queues_wait(struct call *call);
bool queues_have_work(const kcache_gpu *gpu);
bool queues_are_timing(const kcache_gpu *gpu);
void queues_drop_work(kcache_gpu *gpu);

/* Walks the launches of all queues that are not known to be finished. Set `gpu` alone. */
struct unfinished {
    const kcache_gpu *gpu;
    size_t slot;
    uint64_t position;
};
bool unfinished_next_launch(struct unfinished *rest, struct launch_command *launch);

/* queue_lifetime.c */
kcache_error *queues_restore(struct call *call);
void queues_free(kcache_gpu *gpu);

#define for_each_queue(queue, gpu)                                                                 \
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++)                                             \
        for (kcache_queue * (queue) = (gpu)->queues[slot]; (queue); (queue) = NULL)
