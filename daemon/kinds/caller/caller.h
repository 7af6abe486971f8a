/*
 * The kinds of job that the caller does itself (proto/lease.h). The canonical request is the
 * caller's description of the job, and the caller's user id. The daemon cannot check either the
 * description or the result, so no other user's request ever finds the entry.
 */
#pragma once

#include "daemon/request/request.h"

/* Takes an encoded caller_job. On failure it returns NULL, with a code and a sentence. */
struct request *caller_make_request(struct span encoded, uid_t user, enum failure *failure,
                                    struct buffer *problem);

bool caller_is_keyed(struct span request);
bool caller_is_nvcc(struct span request);
bool caller_is_ptxas(struct span request);
bool caller_is_host_compiler(struct span request);

extern const struct job_operations caller_operations;
