/* Starts the daemon's parts, accepts clients, and drains and stops on a signal or when idle. */
#pragma once

#include "daemon/server/server.h"

/* Whether it starts or not, run the loop to its end and then call server_free. */
bool server_start(struct server *server, const struct settings *settings, struct listener *listener,
                  struct buffer *problem);
void server_free(struct server *server);
