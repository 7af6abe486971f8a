/*
 * Descriptors that a forked child must not inherit: it would keep its parent's GPU memory and
 * place in the executor after the parent has died. They are closed in the child.
 */
#pragma once

#include <stdbool.h>

/* Greater in a child than in its parent. */
unsigned fork_count(void);

/* May move it off the standard descriptors. On failure it is closed. */
bool fork_guard_add(int *fd);
/* Does nothing for -1. */
void fork_guard_close(int *fd);
