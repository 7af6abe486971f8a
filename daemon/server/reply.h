/* A module on its way to a client, in as few bytes and writes as that client allows. */
#pragma once

#include "daemon/server/connection.h"

struct reply_options {
    enum origin origin;
    uint64_t epoch, proof; /* as a module_message has them */
    bool may_abridge;      /* by the lists that the client has kept */
    bool is_offer;
};

void reply_module(struct connection *connection, uint32_t id, const struct entry *entry,
                  struct reply_options reply_options);
