/*
 * A connection that is being made on a thread of its own. Nothing can interrupt a name lookup, and
 * only a blocking connect tries every address of a name, so this is how a caller can stop waiting.
 */
#pragma once

#include "daemon/remote/config.h"

struct dialing;

/* `timeout_ms` is for each address. NULL, with errno set, if no thread can be started. */
struct dialing *dialing_start(const struct remote_address *address, unsigned timeout_ms);

/* NULL if it has not ended within `wait_ms`. Else the caller's context, which may have an error. */
struct redisContext *dialing_take(struct dialing *dialing, unsigned wait_ms);

/* Never blocks. Takes NULL. */
void dialing_free(struct dialing *dialing);
