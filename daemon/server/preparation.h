/* Makes a large request canonical on a thread. On the loop it would hold up every hit. */
#pragma once

#include "daemon/build/toolchain.h"

enum { PREPARED_ON_LOOP_BYTES = 64 << 10 };

struct preparation;

/* `request` is the owner's now. If it is NULL, the rest says why. */
typedef void (*preparation_done)(void *owner, struct request *request, enum failure failure,
                                 const char *problem);

/* Has `*payload` until it calls `done`. `context` may point into `toolchain`, which may be NULL. */
struct preparation *preparation_start(struct lane *lane, struct buffer *payload,
                                      struct request_context context, struct toolchain *toolchain,
                                      preparation_done done, void *owner);

/* Takes NULL. */
void preparation_cancel(struct preparation *preparation);
