#pragma once

#include "daemon/request/request.h"

/*
 * Appends a sentence on why the request missed: all that differs from the nearest of `stored`, a
 * list of canonical requests.
 */
void explain_request(const struct request *request, struct span stored, struct buffer *out);
