/* The server's side of a lease: it charges the lease to its holder's quota, and counts its end. */
#pragma once

#include "daemon/server/connection.h"

/* For a request that began at `started_us`. The holder may outlive the connection. */
struct lease_holder *holder_new(const struct connection *connection, uint64_t started_us);
