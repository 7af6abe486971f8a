/* Makes a large request canonical on a thread. On the loop it would hold up every hit. */
#pragma once

#include "daemon/toolchain/toolchain.h"

enum { PREPARED_ON_LOOP_BYTES = 64 << 10 };

struct canonicalize_task;

/* `request` is the owner's now. If it is NULL, the rest says why. */
typedef void (*canonicalize_task_done)(void *owner, struct request *request, enum failure failure,
                                       const char *problem);

/* Has `*payload` until it calls `done`. `context` may point into `toolchain`, which may be NULL. */
struct canonicalize_task *canonicalize_task_start(struct work_queue *work_queue,
                                                  struct buffer *payload,
                                                  struct request_context context,
                                                  struct toolchain *toolchain,
                                                  canonicalize_task_done done, void *owner);

/* Takes NULL. */
void canonicalize_task_cancel(struct canonicalize_task *canonicalize_task);
