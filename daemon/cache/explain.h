/* Why a request missed, in a sentence. */
#pragma once

#include "daemon/cache/manifest.h"
#include "proto/worker.h"

/* The request is stored, but for other headers. */
void explain_header(const struct manifest_item *stored, const struct manifest_item *found,
                    struct buffer *out);

/* Names all that differs from the nearest of `stored`, a list of canonical requests. */
void explain_request(const struct job_message *asked, struct span stored, struct buffer *out);
