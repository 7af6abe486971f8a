/*
 * The driver cannot load a module or release some memory while any kernel of its context runs, and
 * the executor then answers ERROR_ELSEWHERE. The client first waits for its own kernels. If another
 * client's kernel is in the way, it migrates to another executor, provided that it would lose
 * nothing and the daemon has an executor to spare. Otherwise it retries until its time-out.
 */
#pragma once

#include "client/lib/gpu/call.h"

/* If `*error` is ERROR_ELSEWHERE, waits or migrates, and returns true if the caller should start
 * its attempt over. Otherwise `*error` is the call's result. May unlock. */
bool migration_should_retry(struct gpu_call *call, kcache_error **error);
