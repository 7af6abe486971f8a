/* Turns a caller's request into the daemon's message. */
#pragma once

#include "client/lib/error.h"
#include "proto/messages.h"

/* Copies the caller's struct into `request`, and checks all that it points to. */
kcache_error *request_read(kcache_request *request, const void *given);

struct span request_source(const kcache_request *request);

/* `own` has the message's source or link inputs, its name, and any flags beyond the request's. */
kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct buffer *payload);
