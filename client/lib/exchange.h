/* Sends requests, answers the daemon's questions, and collects the replies, across restarts. */
#pragma once

#include "client/lib/rpc.h"

/* Returns when every errand is done. Those that are done already are not sent. */
void exchange(kcache_client *client, struct rpc *rpcs, size_t count, uint64_t deadline);
