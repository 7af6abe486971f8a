/*
 * The commonest hit, with no call: a request that comes again byte for byte, and whose entry is in
 * memory and depends on no file and no user. A route lasts as long as the epoch of repeats.h, which
 * ends with the toolchain and with any removal.
 */
#pragma once

#include "daemon/base/lru.h"
#include "daemon/cache/entry.h"
#include "daemon/request/request.h"
#include "proto/channel.h"

struct connection;
struct server;

struct repeat_lookup {
    struct lru routes; /* by payload */
};

void repeat_lookup_init(struct repeat_lookup *repeat_lookup);
void repeat_lookup_clear(struct repeat_lookup *repeat_lookup);

/* The entry is right for this request of the current toolchain. It is passed over if unfit. */
void repeat_lookup_learn(struct server *server, struct span payload, const struct request *request,
                         const struct entry *entry);

/* False if the COMPILE needs a call. */
bool repeat_lookup_serve(struct connection *connection, const struct frame *frame);
