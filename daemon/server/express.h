/*
 * The commonest hit, with no call: a request that comes again byte for byte, and whose entry is in
 * memory and depends on no file and no user. A route lasts as long as the epoch of repeats.h, which
 * ends with the toolchain and with any removal.
 */
#pragma once

#include "daemon/base/lru.h"
#include "daemon/cache/entry.h"
#include "daemon/cache/request.h"
#include "proto/channel.h"

struct connection;
struct server;

struct express {
    struct lru routes; /* by payload */
};

void express_init(struct express *express);
void express_clear(struct express *express);

/* The entry is right for this request of the current toolchain. It is passed over if unfit. */
void express_learn(struct server *server, struct span payload, const struct request *request,
                   const struct entry *entry);

/* False if the COMPILE needs a call. */
bool express_serve(struct connection *connection, const struct frame *frame);
