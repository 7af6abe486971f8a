#pragma once

#include "daemon/request/request.h"

/*
 * The toolchain of a lent job starts with this and the user's id. The text is part of stored keys.
 * It is longer than the identity of any toolchain of the daemon's, so the two cannot be confused.
 */
#define LENT_TOOLCHAIN_PREFIX "a compiler that was brought by user "

/* As request_new (daemon/kinds/kinds.h), but the request has no kind yet. */
struct request *cuda_make_request(struct span payload, const struct request_context *context,
                                  enum failure *failure, struct buffer *problem);
