/* The drop-in's locks. A fork waits for them, so a child finds all free. None is taken in another.
 */
#pragma once

enum lock { LOCK_LENDERS, LOCK_PROGRAMS, LOCK_LINKERS, LOCKS };

void lock_take(enum lock lock);
void lock_release(enum lock lock);

/* Around use of the loader, some of whose locks a child would find taken for good. It keeps out
 * only forks: a constructor may compile while the loader is locked, so threads must not wait for
 * each other. */
void forks_hold(void);
void forks_allow(void);
