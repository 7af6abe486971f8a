/*
 * Enforces a user's limits on GPU memory and pinned memory. Bytes are charged to a client's row of
 * the ledger (proto/executor.h), which all of the user's executors share. Any thread may charge.
 */
#pragma once

#include "daemon/executor/parent.h"
#include "daemon/executor/problem.h"

/* This executor's counters for `kcache status`. */
extern struct gauge *gauge;

/* Call this after driver_start. */
bool charges_start(int ledger_fd, struct problem *problem);

/* Zeroes the charges of a client that has just arrived, and will now restore what it holds. */
void charges_clear(uint32_t client);

/* Memory that `is_returning` may still be charged in its last executor too: the limit doubles. */
bool charge(uint32_t client, enum charge kind, uint64_t bytes, bool is_returning,
            struct problem *problem);
/* Ignores the limit, for memory that the client holds already and must not lose. */
void charge_anyway(uint32_t client, enum charge kind, uint64_t bytes);
void refund(uint32_t client, enum charge kind, uint64_t bytes);

/* Bytes that clients have given up, but that cannot be released until the gate closes. While these
 * exceed the user's limit, charge fails with FAILURE_ELSEWHERE. */
extern _Atomic uint64_t unreleased_bytes[CHARGES];
