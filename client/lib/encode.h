/* Turns a caller's request into the daemon's message. */
#pragma once

#include "client/lib/base/error.h"
#include "client/lib/rpc.h"
#include "proto/limits.h"
#include "proto/messages.h"

/* Copies the caller's struct into `request`, and checks all that it points to. */
kcache_error *request_read(kcache_request *request, const void *given);

struct span request_source(const kcache_request *request);

/* Found when a request first needs it, and then good for its whole batch. Start with `is_known`
 * false. */
struct workdir {
    bool is_known;
    struct span path, shell_path;
    char storage[LIMIT_PATH_BYTES + 1];
};

void workdir_find(struct workdir *workdir);

/*
 * Fills in the errand's payload and pieces. `own` has the message's source or link inputs, its
 * name, any flags beyond the request's, and perhaps options in place of the request's.
 * COMPILE_IN_PIECES there only allows pieces, which small headers do without. Without options,
 * `workdir` may be NULL.
 */
kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct workdir *workdir, struct rpc *rpc);
