/* Turns a caller's kcache_request into the daemon's COMPILE message. */
#pragma once

#include "client/lib/rpc.h"
#include "proto/limits.h"

/* Copies the caller's struct, of any release, into `request`, and checks for NULLs and limits. */
kcache_error *request_read(kcache_request *request, const void *given);

/* Adds the request's options to a wire list, with the words of each options file in its place. */
kcache_error *request_expand_options(const kcache_request *request, struct buffer *list);

/* The working directory, found once for a batch when first needed. Start with `is_known` false. */
struct workdir {
    bool is_known;
    struct span path, shell_path;
    char storage[LIMIT_PATH_BYTES + 1];
};

void workdir_find(struct workdir *workdir);

/* Fills in the payload and pieces of `rpc`, which borrows the request's headers. `own` supplies the
 * message's source or link inputs, its name, flags beyond the request's, and perhaps options that
 * replace the request's. COMPILE_IN_PIECES in `own` only permits pieces: small headers are sent
 * inline anyway. `workdir` may be NULL if there are no options. */
kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct workdir *workdir, struct rpc *rpc);
