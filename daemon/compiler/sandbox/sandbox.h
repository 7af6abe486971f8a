/* Confines a worker with seccomp and resource limits, as a hostile source may take NVRTC over. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Exports a function under the name of one of libc's, so that NVRTC calls ours instead. */
#define INTERPOSED __attribute__((visibility("default")))

/* Confines the calling process for good: to `memory_limit` bytes beyond what it has mapped now, to
 * a bounded stack, and to system calls that reach nothing but `socket` and standard error. */
bool sandbox_enter(int socket, uint64_t memory_limit);

/* These report what the process has tried since sandbox_enter or sandbox_forget_refusals. A refused
 * call fails with EPERM. Calls that libc makes in every compile and can do without are not
 * reported. */
const char *sandbox_first_refusal(void); /* the name of a system call, or NULL */
bool sandbox_has_printed(void);          /* to standard output, or to a file as standard error */
void sandbox_forget_refusals(void);
