/* A module on its way to a client, in as few bytes and writes as that client allows. */
#pragma once

#include "daemon/server/connection.h"

struct reply_options {
    enum origin origin;
    bool may_repeat;      /* the client may use the module again by itself (repeats.h) */
    uint64_t stamp_query; /* which files it must look at first, as in struct check_token */
    bool may_omit_lists;  /* the lists that the client has kept from an earlier module */
};

void reply_module(struct connection *connection, uint32_t id, const struct entry *entry,
                  struct reply_options reply_options);
