/* Opens and closes connections, and passes each frame to a new call or to the call it answers. */
#pragma once

#include "daemon/server/connection.h"

/* Takes over `socket`. The connection frees itself when the client leaves or breaks a rule. */
void connection_open(struct server *server, int socket);
void connection_free(struct connection *connection);
