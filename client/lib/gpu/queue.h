/* The client's end of a queue: writing commands to its ring, and waiting for them. */
#pragma once

#include "client/lib/gpu/call.h"

bool queue_has_room(kcache_queue *queue, size_t size);

/* To send a command in pieces, make room, write each piece at its offset, and submit the whole. */
void queue_write(kcache_queue *queue, size_t offset, const void *bytes, size_t size);
void queue_submit(kcache_queue *queue, size_t size);

/* These five act on the call's queue, and may unlock. */
kcache_error *queue_make_room(struct gpu_call *call, size_t size);
kcache_error *queue_push(struct gpu_call *call, const struct command_header *command);
/* Pushes a command that is only a header, such as COMMAND_MARK. */
kcache_error *queue_push_bare(struct gpu_call *call, enum command_type type);
/* Waits for `position`, and then reports any command that the executor has refused. */
kcache_error *queue_confirm(struct gpu_call *call, uint64_t position);
/* Confirms all that has been submitted. */
kcache_error *queue_sync(struct gpu_call *call);

void queues_free(kcache_gpu *gpu);
