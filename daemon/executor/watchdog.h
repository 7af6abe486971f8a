/*
 * Only its process's end stops a kernel. The watchdog brings that about for one past its deadline,
 * and for one whose client is gone. It makes no call to the driver, so it cannot get stuck there.
 */
#pragma once

/* A descriptor that turns readable when watchdog_check is due, or -1. */
int watchdog_start(void);

/* For whoever has just made something to watch. */
void watchdog_wake(void);

/* Returns the milliseconds until the next check, or -1 if there is nothing to watch. */
int watchdog_check(void);
