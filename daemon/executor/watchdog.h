/*
 * The watchdog runs on the main thread. It shuts the executor down to stop a kernel that is past
 * its deadline, or an orphan: a kernel whose client is gone. An orphan is stopped only when no
 * other client would lose anything. The watchdog never calls the driver, so it cannot get stuck
 * there.
 */
#pragma once

/* Returns a descriptor that becomes readable when watchdog_check is due, or -1 on failure. */
int watchdog_start(void);

/* Any thread calls this after it has issued a launch with a deadline, or lost its client. */
void watchdog_wake(void);

/* Returns the milliseconds until the next check, or -1 if there is nothing to watch. */
int watchdog_check(void);
