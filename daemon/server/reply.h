/*
 * Sends a module to a client, in as few bytes as that client allows.
 *
 * A module's lists of headers and of non-kernels can be far larger than its code, and are often the
 * same as in the module before it. So the daemon tells the client to keep one module's lists, notes
 * their hashes in the connection, and omits equal lists from later modules.
 */
#pragma once

#include "daemon/server/connection.h"

struct reply_options {
    enum origin origin;
    bool may_repeat;      /* the client may use the module again by itself (repeats.h) */
    uint64_t stamp_query; /* which files it must look at first, as in struct check_token */
    bool may_omit_lists;
};

void reply_module(struct connection *connection, uint32_t id, const struct entry *entry,
                  struct reply_options options);
