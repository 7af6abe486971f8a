/* Makes a large request canonical on another thread. On the loop that would hold up every hit. */
#pragma once

#include "daemon/toolchain/toolchain.h"

enum { CANONICALIZED_ON_LOOP_BYTES = 64 << 10 };

/* The owner takes over `request`. If that is NULL, `failure` and `problem` say why. */
typedef void (*canonicalized_callback)(void *owner, struct request *request, enum failure failure,
                                       const char *problem);

/*
 * The task takes the bytes out of `*payload`, and puts them back before it calls `done`. It keeps a
 * reference to `toolchain` (which may be NULL), because `context` points into that.
 */
struct canonicalize_task *canonicalize_task_start(struct work_queue *queue, struct buffer *payload,
                                                  struct request_context context,
                                                  struct toolchain *toolchain,
                                                  canonicalized_callback done, void *owner);

/* Takes NULL. `done` is not called, and the task frees the payload. */
void canonicalize_task_cancel(struct canonicalize_task *task);
