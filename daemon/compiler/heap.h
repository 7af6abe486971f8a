/*
 * Tunes the heap so that a forked worker compiles fast, and ends a worker that runs out of memory.
 *
 * Much of a small compile's time goes in page faults, because each job runs in a fresh fork. The
 * first three functions avoid those faults, or take them before the job arrives. For the last,
 * heap.c defines libc's allocation functions, mmap and pthread_create itself. The loader binds
 * NVRTC to those definitions, so no failed allocation can pass for an error in the source.
 */
#pragma once

/* Makes malloc keep what NVRTC frees, which spares each compile thousands of page faults. */
void heap_keep_freed_memory(void);

/* Makes forks allocate in new, huge pages, and not in gaps of this heap, which they must copy. */
void heap_retire_free_memory(void);

/* A fork starts with its heap copy-on-write and its code unmapped, which costs a small compile a
 * third of its time. This takes those page faults in advance, until `socket` has a job. */
void heap_prefault_until_readable(int socket);

/* After this call, a failed allocation ends the process with WORKER_EXIT_MEMORY. NVRTC would report
 * the failure as an ordinary compile error, or carry on without the memory. */
void heap_exit_when_exhausted(void);
