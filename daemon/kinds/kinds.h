/* What the rest of the daemon does with a job whose kind it does not know. Safe on any thread. */
#pragma once

#include "daemon/cache/portable.h"
#include "daemon/kinds/table.h"
#include "daemon/request/request.h"

/* Makes a COMPILE message canonical. On failure it returns NULL, with a code and a sentence. */
struct request *request_new(struct span payload, const struct request_context *context,
                            enum failure *failure, struct buffer *problem);

/* Whether a COMPILE message asks for a caller's job, which has nothing to do with any toolkit. */
bool request_is_callers(struct span payload);

/* Whether a COMPILE message names its own compiler, and so needs no toolkit of the daemon's. */
bool request_names_compiler(struct span payload);

/* Empty for a request of an unknown kind. */
struct job_label job_label_of(struct span request);

/*
 * Unpacks an entry that has come from outside, and returns its kind; or NULL unless every part is
 * well-formed. Free `portable` in either case.
 */
const struct job_kind *job_unpack(struct span packed, struct portable *portable);
