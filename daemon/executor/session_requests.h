/*
 * A session's thread, which serves the requests of proto/launch.h until the client hangs up.
 *
 * The requests come one at a time on the client's socket. Each adds or removes something that the
 * session holds: a queue, a slab of GPU memory, a pinned host buffer, or an instance of a module.
 * The client names a queue, buffer or instance by its slot, an index into the session's table. No
 * request is trusted, and all that the session still holds is released when the client leaves.
 */
#pragma once

#include <stdint.h>

/* Starts a session for the client with that row in the ledger. Takes ownership of `socket`. */
void session_start(uint32_t client, int socket);
