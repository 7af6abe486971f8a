/* The one client through which all of the drop-in's requests reach the daemon. */
#pragma once

#include "client/lib/rpc.h"

/* False for a minute after the daemon has hung or failed to start, as that takes seconds to find
 * out. Requests should then go straight to the real library. */
bool daemon_is_worth_asking(void);

/* Sends the request and waits until it has a module or an error. */
void daemon_ask(struct rpc *rpc);
