/* Which modules are loaded: those in use, and shared ones that were, up to a bound. Thread-safe. */
#pragma once

#include "daemon/executor/instance.h"

void instances_start(uint64_t unused_bytes_limit);

/* NULL, with a problem: FAILURE_ELSEWHERE if it must be loaded, and running kernels prevent that.
 */
struct instance *instances_take(const struct load_message *load, struct problem *problem);

/* Queues at work may go on using it. */
void instances_put_back(struct instance *instance);
