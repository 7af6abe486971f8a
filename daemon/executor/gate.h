/*
 * Some driver calls wait for every running kernel, and block all other threads meanwhile: loading
 * and unloading a module, unpinning memory, growing the stacks. Made beside one client's long
 * kernel, they would hold up every other client. So they are made only behind a closed gate, with
 * no queue at work, and whoever cannot close it soon gives up.
 *
 * It follows that a queue which is at work may use modules and pinned memory without a lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Before an idle queue gives the GPU anything. False if it must wait. */
bool gate_begin_work(void);
/* When all of it has finished. */
void gate_end_work(void);

/* While someone tries to close the gate, a queue at work lets its backlog run out. */
bool gate_is_wanted(void);

/* While any queue is on one command for long, trying would only slow the others down. */
void gate_note_stall(bool is_stalled);

/* False if queues were still at work after that long, or as soon as one is stalled. */
bool gate_close(uint64_t patience_us);
void gate_open(void);

/* Lets no work begin ever again, and waits that long at most for the rest to end. */
void gate_seal(uint64_t patience_us);
