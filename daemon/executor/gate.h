/*
 * Some driver calls wait for every running kernel, and block all other threads meanwhile: loading
 * and unloading a module, unpinning memory, and growing the stacks. Beside one client's long
 * kernel, such a call would hold up every other client. The gate is a reader-writer lock that
 * prevents this. A queue is busy, and holds the gate as a reader, while it has unfinished work on
 * the GPU. A thread closes the gate, as the writer, to make such a call, and gives up if the queues
 * stay busy.
 *
 * Modules and pinned memory are released only behind the closed gate, so a busy queue may go on
 * using them without a lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An idle queue calls this before it gives the GPU any work. False means that it must wait. */
bool gate_begin_work(void);
void gate_end_work(void);

/* True while a thread tries to close the gate. Busy queues then let their backlogs run out. */
bool gate_is_wanted(void);

/* A stalled queue has been on one command for long. Closing would fail, and slow other queues. */
void gate_note_stall(bool is_stalled);

/* Returns false if queues are still busy after `patience_us`, or as soon as a queue is stalled. */
bool gate_close(uint64_t patience_us);
void gate_open(void);

/* Keeps idle queues from ever starting again, and waits up to `patience_us` for the busy ones. */
void gate_seal(uint64_t patience_us);
