/*
 * Descriptors that were sent to a client and not yet received. The kernel counts them against the
 * sender, even after it has hung up, and past its limit no other client, worker or executor could
 * be sent one. So they are charged to the client's user until that reads them or closes its socket.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/server/quota.h"

/* Receiving gives no event, so a timer looks at all that are outstanding. */
struct fd_tracker {
    struct list outstanding;
    struct timer *timer;
};

void fd_tracker_init(struct fd_tracker *office);
/* After the last connection has ended. */
void fd_tracker_stop(struct fd_tracker *office);

/* Those of one connection. */
struct unread_fds *unread_fds_new(struct fd_tracker *office, struct quota *quota, int socket);

/* Counts one that is about to be sent, behind `queued` others. False if there is no room for it. */
bool unread_fds_add(struct unread_fds *unread_fds, size_t queued);

/* Call before the socket is closed. Leaves the quota, as soon as nothing is outstanding. */
void unread_fds_abandon(struct unread_fds *unread_fds);
