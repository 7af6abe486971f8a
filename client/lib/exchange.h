/* An exchange sends some requests over one connection, answers the daemon's questions about them,
 * and collects the replies. If the connection breaks, it reconnects and resends what is pending. */
#pragma once

#include "client/lib/rpc.h"

/* Returns when every RPC is done, at worst with an error. An RPC that is done is not sent. */
void exchange(kcache_client *client, struct rpc *rpcs, size_t count, uint64_t deadline);
