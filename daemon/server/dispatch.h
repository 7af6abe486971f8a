/* Reads each client's frames, starts a call for each request, and ends them all when it leaves. */
#pragma once

#include "daemon/server/connection.h"

/* Takes over `socket`. */
void connection_open(struct server *server, int socket);
void connection_free(struct connection *connection);
