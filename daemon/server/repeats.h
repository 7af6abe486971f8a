/*
 * Lets a client serve a repeated request by itself, and still never miss a change to the toolkit or
 * a removal from the store.
 *
 * Modules come with the number of the current epoch. Before a client uses one again, it polls two
 * descriptors. Its user's bell is an epoll descriptor over the daemon's inotify watches: it is
 * ready from the moment of a change, and gives no way to read the event away. Its socket is ready
 * once the daemon has noticed, as that sends REVOKE before it silences the bell, and also when the
 * daemon dies, which its watches outlast (daemon/base/watch_anchor.h).
 */
#pragma once

#include "daemon/cache/entry.h"
#include "proto/revalidation.h"

struct connection;
struct server;

struct repeats {
    uint64_t epoch;
    struct list granted; /* the connections that have been told of it */
};

void repeats_init(struct repeats *repeats);
/* Ends the epoch. `server` is a struct server. */
void repeats_revoke(void *server);

void repeats_send_invalidation_fd(struct connection *connection, uint32_t id);

/* The epoch for a module of the current toolchain, or 0 if this client cannot repeat it. */
uint64_t repeats_grant(struct connection *connection);

/* Counts a list of repeat_record as hits. */
void repeats_count(struct connection *connection, struct span records);
