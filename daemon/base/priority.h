/* Sets time slices so that the daemon gets a core at once, even while every core compiles. */
#pragma once

/* Gives the daemon's loop a short time slice, which its threads and children do not inherit. */
void priority_wake_promptly(void);
/* Gives the fork server a long time slice, which its workers inherit. */
void priority_let_others_wake(void);
