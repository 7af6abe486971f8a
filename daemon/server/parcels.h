/*
 * Descriptors that were sent to a client and not yet received. The kernel counts them against the
 * sender, even after it has hung up, and past its limit no other client, worker or executor could
 * be sent one. So they are charged to the client's user until that reads them or closes its socket.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/server/quota.h"

/* Receiving gives no event, so a timer looks at all that are outstanding. */
struct parcel_office {
    struct list outstanding;
    struct timer *timer;
};

void parcel_office_init(struct parcel_office *office);
/* After the last connection has ended. */
void parcel_office_stop(struct parcel_office *office);

/* Those of one connection. */
struct parcels *parcels_new(struct parcel_office *office, struct quota *quota, int socket);

/* Counts one that is about to be sent, behind `queued` others. False if there is no room for it. */
bool parcels_add(struct parcels *parcels, size_t queued);

/* Call before the socket is closed. Leaves the quota, as soon as nothing is outstanding. */
void parcels_abandon(struct parcels *parcels);
