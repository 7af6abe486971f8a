/* Lets a hit have a core at once, even while every core compiles. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* For the daemon's loop, and then its threads and children do not inherit it. */
void priority_wake_promptly(void);
/* For the fork server, whose workers do. */
void priority_let_others_wake(void);
