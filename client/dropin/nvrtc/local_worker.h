/*
 * Compiles for the daemon with an NVRTC that is not the daemon's. A lease is a socket: this process
 * hands it to a kcached-compile of its own, whose worker the daemon then drives like one of its
 * own.
 */
#pragma once

#include "client/dropin/nvrtc/identity.h"
#include "client/lib/client.h"
#include "proto/messages.h"

/* Sets `*worker` to what lender_end needs, unless the lease is for a PCH. */
kcache_error *lender_begin(struct compiler *compiler, const struct lease_message *lease, int socket,
                           uint32_t *worker);

/* Stops it, as the daemon cannot. 0 is for none. */
void lender_end(struct compiler *compiler, uint32_t worker);
