#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Confines the calling process for good: `memory_limit` bytes beyond what it has mapped now, a
 * bounded stack, and no system call that opens, names or reaches anything but `socket` and standard
 * error.
 */
bool sandbox_enter(int socket, uint64_t memory_limit);

/*
 * What the confined process has tried since it entered, or since it last forgot. A refused call
 * fails with EPERM. Those that libc makes in every compile and can do without are not counted.
 */
const char *sandbox_first_refusal(void); /* the name of a system call, or NULL */
bool sandbox_has_printed(void);          /* to standard output, or to a file as standard error */
void sandbox_forget_refusals(void);
