/* A thread for what no client waits for: releases that need the gate, and stocking up spares. */
#pragma once

#include "daemon/executor/charges.h"

bool deferred_work_start(void (*restock)(void), struct problem *problem);

/* Has `perform(thing)` called behind a closed gate. Until then, `bytes` are a leftover. */
void deferred_work_release(void (*perform)(void *), void *thing, enum charge kind, uint64_t bytes);

/* Has `restock` called soon, though not while the client that took a spare is starting up. */
void deferred_work_restock(void);
