/* The drop-in's locks. They never nest. fork waits for them, so a child finds them all free. */
#pragma once

enum lock { LOCK_LOCAL_WORKERS, LOCK_PROGRAMS, LOCK_LINKERS, LOCKS };

void lock_take(enum lock lock);
void lock_release(enum lock lock);

/* These bracket calls to the dynamic loader, some of whose locks would stay taken for good in a
 * child. They keep out forks but not other threads: a constructor may compile while it holds the
 * loader's lock, so threads that waited for each other here could deadlock. */
void lock_out_forks(void);
void lock_allow_forks(void);
