/*
 * Closes chosen descriptors in a forked child. If the child inherited them, it would keep its
 * parent's GPU memory, session or lease alive after the parent had died. Thread-safe.
 */
#pragma once

#include <stdbool.h>

/* Returns a number that is greater in a forked child than in its parent. */
unsigned fork_count(void);

/* Guards `*fd`, first moving it above stderr if need be. On failure, closes it. */
bool fork_guard_add(int *fd);
/* Stops guarding `fd`, and leaves it open. */
void fork_guard_remove(int fd);
/* Closes `*fd` and sets it to -1. Does nothing if it is -1 already. */
void fork_guard_close(int *fd);
