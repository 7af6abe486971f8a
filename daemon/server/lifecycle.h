/* Starts the daemon's parts, accepts clients, and drains and stops on a signal or when idle. */
#pragma once

#include "daemon/server/server.h"

/* Returns false and sets `problem` on failure. Either way, run the loop and call server_free. */
bool server_start(struct server *server, const struct settings *settings, struct listener *listener,
                  struct buffer *problem);
void server_free(struct server *server);
