/* Keeps the user within the limits on memory, in the ledger that all their executors share. */
#pragma once

#include "daemon/executor/problem.h"
#include "proto/executor.h"

/* This executor's figures for `kcache status`. */
extern struct gauge *gauge;

/* After the driver has started. */
bool charges_start(const struct setup_message *setup, int ledger_fd, struct problem *problem);

/* For a client that has just come, and will now say again what it holds. */
void charges_clear(uint32_t seat);

/* What `is_returning` may be charged to the executor that it came from for a moment longer. */
bool charge(uint32_t seat, enum charge kind, uint64_t bytes, bool is_returning,
            struct problem *problem);
/* For what a client had already, and must not lose to a limit. */
void charge_anyway(uint32_t seat, enum charge kind, uint64_t bytes);
void refund(uint32_t seat, enum charge kind, uint64_t bytes);

/* Memory that its client has given up, and that waits for the gate. While that is more than the
 * limit, nothing new is given. */
void charge_leftover(enum charge kind, uint64_t bytes);
void refund_leftover(enum charge kind, uint64_t bytes);
