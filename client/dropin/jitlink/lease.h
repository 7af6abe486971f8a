/* The worker's side of a lease, for a client that does the job in its own thread. No wait is longer
 * than a few seconds, so a daemon that hangs cannot keep the result from the program. */
#pragma once

#include "proto/channel.h"

/* Claims the job. The socket stays the caller's. lease_end must follow, whatever this returns.
 * Both functions return 0 or -errno, which is -ETIMEDOUT if the daemon hangs. */
int lease_begin(struct channel *lease, int socket);

/* Hands in an encoded module_body. If that is empty, the daemon is told to store nothing. */
int lease_hand_in(struct channel *lease, struct span outcome);

void lease_end(struct channel *lease);
