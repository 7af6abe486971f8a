/* A thread for work that no client waits for: releases behind the gate, and making spares. */
#pragma once

#include "daemon/executor/charges.h"

/* `restock` makes spares: resources that are ready before a client asks for them. */
bool deferred_work_start(void (*restock)(void), struct problem *problem);

/* Has `perform(resource)` called behind the closed gate. Until then `bytes` count as unreleased. */
void deferred_work_release(void (*perform)(void *), void *resource, enum charge kind,
                           uint64_t bytes);

/* Has `restock` called after a short delay, which lets the client that took a spare start up. */
void deferred_work_restock(void);
