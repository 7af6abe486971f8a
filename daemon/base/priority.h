/* Lets a hit have a core at once, even while every core compiles. */
#pragma once

/* For the compiler, which must lead a session. */
void priority_lower(void);

/* For the daemon's loop. Its threads and children do not inherit it. */
void priority_wake_promptly(void);
