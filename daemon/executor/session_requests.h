/* A session's thread, which serves the requests of proto/launch.h until the client hangs up. */
#pragma once

#include <stdint.h>

/* Starts a session for the client with that row in the ledger. Takes ownership of `socket`. */
void session_start(uint32_t client, int socket);
