/*
 * The ways in which an executor ends. A kernel's fault ruins the whole context, and only the end of
 * the process stops a running kernel, so both end the executor for all of its clients. To retire is
 * to end without a fault. Any thread may shut down: it writes the reason to every mailbox, reports
 * to the daemon, and exits.
 */
#pragma once

#include "daemon/executor/driver.h"
#include "daemon/executor/session.h"

_Noreturn void shutdown_for_fault(int result);

/* The caller holds the sessions' lock, so that the overdue kernel's module stays loaded. */
_Noreturn void shutdown_for_deadline(struct list *sessions, const struct issued *overdue);

/* Waits up to `patience_us` for busy queues. Clients take other commands to the next executor. */
_Noreturn void shutdown_retire(const char *cause, uint64_t patience_us);

/* Shuts down if any kernel has faulted. Otherwise returns whether `stream` is idle. */
bool shutdown_if_faulted(void *stream);

/* As driver_succeeded, but shuts down if the call failed because a kernel has faulted. */
bool check_driver_result(int result, const char *action, struct problem *problem);
